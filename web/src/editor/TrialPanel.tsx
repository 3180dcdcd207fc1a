// Saves and runs the workflow, and reports what each node gave.

import { useQuery } from "@tanstack/react-query";
import { memo, useEffect, useMemo, useRef, useState } from "react";
import { Link } from "wouter";
import { get, isPassing, runPath, Unreachable, workflowPath } from "../api/client";
import type { Outputs, WorkflowDocument, WorkflowFile } from "../api/editing";
import { useAnswer } from "../api/queries";
import { isHalted, stateOf } from "../run/progress";
import { useLiveRun } from "../run/useLiveRun";
import { runUrl } from "../run/view";
import { StartForm } from "../runs/StartForm";
import { Problem } from "../ui/Problem";
import { StateBadge } from "../ui/State";
import { type Buffer, type BufferState, RETRY_MS } from "./Buffer";
import type { Trial } from "./elements";
import { asMapping, isSame, withKey } from "./model/document";

export const NO_TRIAL: Trial = { outputs: new Map(), states: new Map(), errors: new Map() };

interface Props {
  buffer: Buffer;
  document: WorkflowDocument;
  onTrial: (trial: Trial) => void;
}

/** A run, and the file as it was saved for it. */
interface Started {
  id: string;
  saved: Buffer["saved"];
}

export const TrialPanel = memo(function TrialPanel({ buffer, document, onTrial }: Props) {
  const [started, setStarted] = useState<Started>();
  const saved = useRef(buffer.saved);
  // Even with no edits, saving is what finds out that the file is no longer the one that is shown.
  async function save() {
    if (!(await buffer.save())) throw whyNotRun(buffer.state);
    saved.current = buffer.saved;
  }
  return (
    <div className="details">
      {started && (
        <Report key={started.id} {...{ ...started, buffer, document, onTrial }} onClear={() => setStarted(undefined)} />
      )}
      <StartForm
        workflow={{ name: buffer.name, inputs: asMapping(document.inputs) }}
        onStarted={(id) => setStarted({ id, saved: saved.current })}
        trial={{ save }}
      />
      <small>This is a real run: its steps have their usual effects.</small>
    </div>
  );
});

/** What an outage caused is no longer shown once that has ended. */
function whyNotRun({ conflict, error }: BufferState) {
  if (conflict) return new Error("The file had changed on disk, so nothing was run.");
  return new (isPassing(error) ? Unreachable : Error)("It was not saved, so it was not run.");
}

const withoutLayout = (document: WorkflowDocument) => withKey(document, "layout", undefined);

/** Whether the run is of the workflow that is shown. Undefined until that is known. */
function useIsOfThisVersion({ id, saved, buffer, document }: Started & Props) {
  // The file could have changed between saving it and starting the run.
  const { data: version } = useQuery({
    queryKey: ["version that ran", id],
    queryFn: async () => (await get<WorkflowFile>(workflowPath(buffer.name))).version,
    staleTime: "static",
    refetchInterval: ({ state }) => (state.error ? RETRY_MS : false),
  });
  const isUnchanged = useMemo(
    () => isSame(withoutLayout(saved.document ?? {}), withoutLayout(document)),
    [saved, document],
  );
  return version === undefined ? undefined : version === saved.version && isUnchanged;
}

function Report(props: Started & Props & { onClear: () => void }) {
  const { id, onTrial, onClear } = props;
  const isOfThisVersion = useIsOfThisVersion(props);
  const { live, error } = useLiveRun(id);
  const run = live?.run;
  const outputs = useAnswer<Outputs>(runPath(id, "/outputs"), { status: run?.status }).data?.outputs;
  useEffect(() => {
    if (!run || !isOfThisVersion) return onTrial(NO_TRIAL);
    const states = new Map(run.nodes.map((progress) => [progress.node, stateOf(progress, run)]));
    const errors = new Map(run.causes.map(({ node, type, message }) => [node, `${type}: ${message}`]));
    onTrial({ states, errors, outputs: new Map(Object.entries(outputs ?? {})) });
  }, [run, outputs, isOfThisVersion, onTrial]);
  useEffect(() => () => onTrial(NO_TRIAL), [onTrial]);
  // The button that started the run may be a long form further down.
  const card = useRef<HTMLElement>(null);
  useEffect(() => void card.current?.scrollIntoView({ block: "nearest" }), []);
  return (
    <section className="card" aria-label="Last run" ref={card}>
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
      {isOfThisVersion === false && (
        <p className="notice">This run is of another version of the workflow, so the canvas does not show it.</p>
      )}
      {run?.error && isHalted(run) && <p className="notice">Stopped: {run.error.message}</p>}
      {run?.error && !isHalted(run) && (
        <p className="problem">{[run.error.address, run.error.type, run.error.message].filter(Boolean).join(": ")}</p>
      )}
      {run?.status === "succeeded" && <pre>{run.output_preview}</pre>}
    </section>
  );
}
