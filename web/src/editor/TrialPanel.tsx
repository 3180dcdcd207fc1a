// Saves and runs the workflow, and reports what each node gave.

import { memo, useEffect, useState } from "react";
import { Link } from "wouter";
import { runPath } from "../api/client";
import type { Outputs } from "../api/editing";
import { useAnswer } from "../api/queries";
import type { Json } from "../api/types";
import { isHalted, stateOf } from "../run/progress";
import { useLiveRun } from "../run/useLiveRun";
import { runUrl } from "../run/view";
import { StartForm } from "../runs/StartForm";
import { Problem } from "../ui/Problem";
import { StateBadge } from "../ui/State";
import type { Buffer } from "./Buffer";
import type { Trial } from "./elements";
import { asMapping } from "./model/document";

export const NO_TRIAL: Trial = { outputs: new Map(), states: new Map(), errors: new Map() };

interface Props {
  buffer: Buffer;
  inputs: Json | undefined;
  onTrial: (trial: Trial) => void;
}

export const TrialPanel = memo(function TrialPanel({ buffer, inputs, onTrial }: Props) {
  const [runId, setRunId] = useState<string>();
  async function save() {
    if (buffer.state.isDirty && !(await buffer.save())) throw new Error("It was not saved, so it was not run.");
  }
  return (
    <div className="details">
      {runId && <Report key={runId} id={runId} onTrial={onTrial} onClear={() => setRunId(undefined)} />}
      <StartForm workflow={{ name: buffer.name, inputs: asMapping(inputs) }} onStarted={setRunId} trial={{ save }} />
      <small>This is a real run: its steps have their usual effects.</small>
    </div>
  );
});

function Report({ id, onTrial, onClear }: { id: string; onTrial: Props["onTrial"]; onClear: () => void }) {
  const { live, error } = useLiveRun(id);
  const run = live?.run;
  const outputs = useAnswer<Outputs>(runPath(id, "/outputs"), { status: run?.status }).data?.outputs;
  useEffect(() => {
    if (!run) return;
    const states = new Map(run.nodes.map((progress) => [progress.node, stateOf(progress, run)]));
    const errors = new Map(run.causes.map(({ node, type, message }) => [node, `${type}: ${message}`]));
    onTrial({ states, errors, outputs: new Map(Object.entries(outputs ?? {})) });
  }, [run, outputs, onTrial]);
  useEffect(() => () => onTrial(NO_TRIAL), [onTrial]);
  return (
    <section className="card" aria-label="Last run">
      <div className="row">
        <span role="status" aria-label="Run status">
          {run && <StateBadge state={run.status} />}
        </span>
        <Link href={runUrl(id)}>Open the run</Link>
        <button className="add push" onClick={onClear}>
          Clear
        </button>
      </div>
      <Problem error={error} />
      {run?.error && isHalted(run) && <p className="notice">Stopped: {run.error.message}</p>}
      {run?.error && !isHalted(run) && (
        <p className="problem">{[run.error.address, run.error.type, run.error.message].filter(Boolean).join(": ")}</p>
      )}
      {run?.status === "succeeded" && <pre>{run.output_preview}</pre>}
    </section>
  );
}
