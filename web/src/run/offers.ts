// Which actions a run's state allows.

import type { RunReport } from "../api/types";
import { isLive, isUndone } from "./progress";

export function offersOf(run: RunReport) {
  const hasFailures = run.status === "failed" || run.causes.length + run.handled + run.tolerated > 0;
  const isStopped = run.status === "interrupted" || (run.status === "cancelled" && !isUndone(run));
  return {
    retry: !isLive(run) && (hasFailures || isUndone(run)),
    resume: isStopped,
    cancel: isLive(run) || run.status === "interrupted",
    undo: (isLive(run) || isStopped) && !run.is_aborted,
  };
}

/** This changes whenever a button may have taken the place of another, or has come to mean another try. */
export const layoutOf = (run: RunReport) => JSON.stringify([offersOf(run), run.tries.length]);
