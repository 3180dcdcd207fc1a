// Cancel, resume and retry, for those who may.

import { useQuery } from "@tanstack/react-query";
import { Ban, Play, RotateCw } from "lucide-react";
import { type SubmitEvent, useState } from "react";
import { runPath, send } from "../api/client";
import { useMayOperate } from "../api/queries";
import type { RetryPlan } from "../api/types";
import { counted, units } from "../ui/format";
import { Problem } from "../ui/Problem";
import { useAction, useRun } from "./context";
import { spentPool } from "./progress";

export function RunActions() {
  const { run } = useRun();
  if (!useMayOperate()) return null;
  const isLive = run.status === "running" || run.status === "waiting";
  const isStopped = run.status === "cancelled" || run.status === "interrupted";
  const hasFailures = run.status === "failed" || run.causes.length + run.handled + run.tolerated > 0;
  return (
    <div className="actions" key={`${run.status} ${run.tries.length}`}>
      {!isLive && hasFailures && <Retry />}
      {isStopped && <Resume />}
      {(isLive || run.status === "interrupted") && <Cancel />}
    </div>
  );
}

function Cancel() {
  const cancel = useAction("cancel");
  return (
    <>
      <Problem error={cancel.error} />
      <button disabled={cancel.isPending || cancel.isSuccess} onClick={() => cancel.mutate(() => ({}))}>
        <Ban /> {cancel.isSuccess ? "Cancelling…" : "Cancel"}
      </button>
    </>
  );
}

function Resume() {
  const resume = useAction("resume");
  const spent = spentPool(useRun().run);
  const [budget, setBudget] = useState("");
  function submit(event: SubmitEvent) {
    event.preventDefault();
    resume.mutate(() => (spent ? { budget: { [spent.pool]: Number(budget) } } : {}));
  }
  return (
    <form className="actions" onSubmit={submit}>
      <Problem error={resume.error} />
      {spent && (
        <label className="row">
          New budget for {spent.pool}
          <input
            type="number"
            required
            min={spent.budget ?? 0}
            step="any"
            placeholder={`more than ${units(spent.budget ?? 0)}`}
            value={budget}
            onChange={(event) => setBudget(event.target.value)}
          />
        </label>
      )}
      <button className="primary" disabled={resume.isPending}>
        <Play /> Resume
      </button>
    </form>
  );
}

function Retry() {
  const { run } = useRun();
  const retry = useAction("retry");
  const [handled, setHandled] = useState(false);
  const plan = useQuery({
    queryKey: ["retry", run.id, run.updated, run.tries.length, handled],
    queryFn: () => send<RetryPlan>("POST", runPath(run.id, "/retry"), { dry_run: true, handled }),
    // The workflow file may be edited meanwhile, but a dry run of a large run is not cheap.
    staleTime: 30_000,
  });
  const failures = run.causes.reduce((sum, cause) => sum + cause.count, 0);
  const extent = plan.data ? `${counted(plan.data.to_run, "step")} to run` : counted(failures, "failure");
  return (
    <>
      <Problem error={retry.error ?? plan.error} />
      {run.handled > 0 && (
        <label className="row quiet">
          <input type="checkbox" checked={handled} onChange={(event) => setHandled(event.target.checked)} />
          Handled failures too
        </label>
      )}
      <button
        className={run.status === "failed" ? "primary" : undefined}
        title={plan.data && `Reuses ${counted(plan.data.reused, "recorded result")}`}
        disabled={retry.isPending}
        onClick={() => retry.mutate(() => ({ handled }))}
      >
        <RotateCw /> Retry · {extent}
      </button>
    </>
  );
}
