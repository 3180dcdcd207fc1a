// Hands the run that a page shows to all of its parts.

import { useMutation } from "@tanstack/react-query";
import { createContext, use } from "react";
import { runPath, send } from "../api/client";
import type { RunReport } from "../api/types";
import type { History } from "./pace";
import { useView } from "./view";

export const RunContext = createContext<{ run: RunReport; history: History; reconnect: () => void } | null>(null);

export function useRun() {
  const live = use(RunContext)!;
  return { ...live, ...useView(live.run.id) };
}

export function useAction(action: "cancel" | "resume" | "retry" | "signal") {
  const { run, reconnect } = useRun();
  return useMutation({
    mutationFn: async (makeBody: () => object) => send("POST", runPath(run.id, `/${action}`), makeBody()),
    onSuccess: reconnect,
  });
}
