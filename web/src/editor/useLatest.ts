// Gives an event handler one identity for good, so that what it is passed to is not drawn again when it changes.

import { useCallback, useLayoutEffect, useRef } from "react";

export function useLatest<Arguments extends unknown[]>(handler: (...given: Arguments) => void) {
  const latest = useRef(handler);
  useLayoutEffect(() => {
    latest.current = handler;
  });
  return useCallback((...given: Arguments) => latest.current(...given), []);
}
