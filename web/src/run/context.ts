// Hands the run that a page shows to all of its parts.

import { useMutation } from "@tanstack/react-query";
import { createContext, use, useEffect, useRef } from "react";
import { runPath, send } from "../api/client";
import type { Live } from "./useLiveRun";
import { useView } from "./view";

interface Shared extends Live {
  isLost: boolean;
  reconnect: () => void;
  /** Whether the buttons that act on the run are deaf just now. */
  isHeld: boolean;
  hold: () => void;
}

export type Action = "cancel" | "resume" | "retry" | "signal";

export const RunContext = createContext<Shared | null>(null);

export function useRun() {
  const live = use(RunContext)!;
  return { ...live, ...useView(live.run.id) };
}

export function useAction(action: Action) {
  const { run, isLost, reconnect, hold } = useRun();
  // A second click can come before the first has been rendered.
  const isUnderWay = useRef(false);
  const { mutate, reset, ...state } = useMutation({
    mutationFn: async (makeBody: () => object) => send("POST", runPath(run.id, `/${action}`), makeBody()),
    onSuccess() {
      if (action !== "signal") hold();
      reconnect();
    },
    onSettled: () => (isUnderWay.current = false),
  });
  // What went wrong during an outage is stale once that has ended.
  const hasFailed = state.isError;
  const wasLost = useRef(isLost);
  useEffect(() => {
    if (wasLost.current && !isLost && hasFailed) reset();
    wasLost.current = isLost;
  }, [isLost, hasFailed, reset]);
  return {
    ...state,
    /** Returns whether it was sent. */
    send(makeBody: () => object) {
      if (isUnderWay.current) return false;
      isUnderWay.current = true;
      mutate(makeBody);
      return true;
    },
  };
}
