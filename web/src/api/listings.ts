// The shapes of the lists of runs and workflows, and of the check of a run's input.

import type { RunHeading, WorkflowSummary } from "./types";

/** GET /api/runs also takes `id`, `since` and `before`. */
export interface ListedRun extends RunHeading {
  /** If it is parked: when its next timer is due. */
  wake_at: string | null;
}

export interface Schedule {
  cron: string;
  timezone: string;
  next: string | null;
  last: { time: string; run: string } | null;
  /** The last time that started no run. */
  missed: { time: string; status: "skipped" | "failed"; reason: string } | null;
}

export interface ListedWorkflow extends WorkflowSummary {
  schedule: Schedule | null;
}

/** GET /api/workflow-names */
export interface WorkflowNames {
  names: string[];
}

/** POST /api/runs/check with `{workflow, input}` */
export interface InputCheck {
  problems: Record<string, string>;
}
