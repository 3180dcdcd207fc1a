// Makes buttons deaf for a moment after they have changed or moved, so that no click meant for another reaches them.

import { useCallback, useEffect, useState } from "react";

/** Longer than the slowest double click. */
const HOLD_MS = 1500;

/** A hold begins whenever `layout` changes from one value to another, and whenever `hold` is called. */
export function useHold(layout?: string) {
  const [state, setState] = useState({ layout, isHeld: false });
  if (state.layout !== layout) setState({ layout, isHeld: state.layout !== undefined });
  useEffect(() => {
    if (!state.isHeld) return;
    const timer = setTimeout(() => setState({ ...state, isHeld: false }), HOLD_MS);
    return () => clearTimeout(timer);
  }, [state]);
  const hold = useCallback(() => setState((before) => ({ ...before, isHeld: true })), []);
  return { isHeld: state.isHeld, hold };
}
