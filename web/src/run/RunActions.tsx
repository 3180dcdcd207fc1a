// Cancel, resume and retry, for those who may.

import { Ban, Play, RotateCw, Undo2 } from "lucide-react";
import { type SubmitEvent, useState } from "react";
import { useMayOperate } from "../api/queries";
import { counted, units } from "../ui/format";
import { Problem } from "../ui/Problem";
import { ActionButton } from "./ActionButton";
import { Confirm } from "./Confirm";
import { useAction, useRun } from "./context";
import { layoutOf, offersOf } from "./offers";
import { isUndone, spentPool } from "./progress";
import { useGraph, useRetryPlan } from "./queries";

export function RunActions() {
  const { run } = useRun();
  const hasUndo = useGraph(run).data?.has_undo;
  if (!useMayOperate()) return null;
  const offers = offersOf(run);
  return (
    <div className="actions" key={layoutOf(run)}>
      {offers.undo && hasUndo && <CancelAndUndo />}
      {offers.retry && <Retry />}
      {offers.resume && <Resume />}
      {offers.cancel && <Cancel />}
    </div>
  );
}

function Cancel() {
  const cancel = useAction("cancel");
  return (
    <>
      <Problem error={cancel.error} />
      <ActionButton isOff={cancel.isPending || cancel.isSuccess} onClick={() => cancel.send(() => ({}))}>
        <Ban /> {cancel.isSuccess ? "Cancelling…" : "Cancel"}
      </ActionButton>
    </>
  );
}

function CancelAndUndo() {
  const [isAsking, setIsAsking] = useState(false);
  return (
    <>
      <ActionButton onClick={() => setIsAsking(true)}>
        <Undo2 /> Cancel with undo
      </ActionButton>
      {isAsking && (
        <Confirm
          title="Cancel this run and undo its work?"
          action="cancel"
          body={{ undo: true }}
          confirmation="Undo it"
          onClose={() => setIsAsking(false)}
        >
          <p>Each step that has succeeded and has an undo is undone. The run can then be retried, but not resumed.</p>
        </Confirm>
      )}
    </>
  );
}

function Resume() {
  const resume = useAction("resume");
  const spent = spentPool(useRun().run);
  const [budget, setBudget] = useState("");
  function submit(event: SubmitEvent) {
    event.preventDefault();
    resume.send(() => (spent ? { budget: { [spent.pool]: Number(budget) } } : {}));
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
      <ActionButton className="primary" isOff={resume.isPending}>
        <Play /> Resume
      </ActionButton>
    </form>
  );
}

function Retry() {
  const { run } = useRun();
  const retry = useAction("retry");
  const [handled, setHandled] = useState(false);
  const plan = useRetryPlan(run, { handled });
  const failures = run.causes.reduce((sum, cause) => sum + cause.count, 0);
  const work = plan.data?.undoes_first ? "finishes undoing first" : `${counted(plan.data?.to_run ?? 0, "step")} to run`;
  const extent = plan.data ? work : counted(failures, "failure");
  return (
    <>
      <Problem error={retry.error ?? plan.error} />
      {run.handled > 0 && (
        <label className="row quiet">
          <input type="checkbox" checked={handled} onChange={(event) => setHandled(event.target.checked)} />
          Handled failures too
        </label>
      )}
      <ActionButton
        className={run.status === "failed" || isUndone(run) ? "primary" : undefined}
        title={
          plan.data &&
          `Reuses ${plan.data.undoes_first ? "at most " : ""}${counted(plan.data.reused, "recorded result")}`
        }
        isOff={retry.isPending}
        onClick={() => retry.send(() => ({ handled }))}
      >
        <RotateCw /> Retry{(plan.data || failures > 0) && ` · ${extent}`}
      </ActionButton>
    </>
  );
}
