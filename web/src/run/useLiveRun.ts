// Follows a run as it changes, and keeps what else has been read about it fresh.

import { useQueryClient } from "@tanstack/react-query";
import { useCallback, useEffect, useState, useSyncExternalStore } from "react";
import { runPath } from "../api/client";
import { readReports } from "../api/events";
import type { RunReport } from "../api/types";
import { type History, remember } from "./pace";

const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 5000;
const REFRESH_MS = 1500;

export interface Live {
  run: RunReport;
  history: History;
  /** How many seconds the server's clock is ahead of the browser's. */
  clockOffset: number;
}

export function useLiveRun(id: string) {
  const [live, setLive] = useState<Live>();
  const [error, setError] = useState<Error | null>(null);
  const [actions, setActions] = useState(0);
  // A browser allows six connections to a server, which tabs in the background must not use up.
  const isHidden = useSyncExternalStore(onVisibilityChange, () => document.hidden);

  useEffect(() => {
    if (isHidden) return;
    const stop = new AbortController();
    function onReport(run: RunReport, clockOffset: number) {
      const seconds = performance.now() / 1000;
      setError(null);
      setLive((before) => ({ run, clockOffset, history: remember(before?.history ?? [], run, seconds) }));
    }
    async function follow() {
      // An action takes effect a moment after it is accepted, so at first the pauses are short.
      let pause = actions ? FIRST_PAUSE_MS : LONGEST_PAUSE_MS;
      while (!stop.signal.aborted) {
        await readReports(id, stop.signal, onReport).catch((problem: Error) => {
          if (!stop.signal.aborted) setError(problem);
          pause = Math.min(pause, LONGEST_PAUSE_MS / 2);
        });
        await new Promise((resolve) => setTimeout(resolve, pause));
        pause = Math.min(pause * 2, LONGEST_PAUSE_MS);
      }
    }
    void follow();
    return () => stop.abort();
  }, [id, actions, isHidden]);

  useFreshDetails(id, error ? undefined : live?.run);
  return { live, error, reconnect: useCallback(() => setActions((number) => number + 1), []) };
}

function onVisibilityChange(notify: () => void) {
  document.addEventListener("visibilitychange", notify);
  return () => document.removeEventListener("visibilitychange", notify);
}

/**
 * Reads the open lists again: now and then while the run moves, and once whenever it comes to rest or
 * an outage ends.
 */
function useFreshDetails(id: string, run: RunReport | undefined) {
  const cache = useQueryClient();
  const rest = run && (run.status === "running" ? "moving" : `${run.status} ${run.updated} ${run.tries.length}`);
  const isConnected = run !== undefined;
  useEffect(() => {
    if (isConnected) void cache.invalidateQueries({ predicate: ({ state }) => state.status === "error" });
  }, [cache, isConnected]);
  useEffect(() => {
    if (!rest) return;
    const predicate = ({ queryKey }: { queryKey: readonly unknown[] }) =>
      String(queryKey[0]).startsWith(runPath(id, "/"));
    const refresh = (cancelRefetch: boolean) => void cache.invalidateQueries({ predicate }, { cancelRefetch });
    refresh(true);
    if (rest !== "moving") return;
    const timer = setInterval(() => refresh(false), REFRESH_MS);
    return () => clearInterval(timer);
  }, [cache, id, rest]);
}
