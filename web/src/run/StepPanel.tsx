// One step: its input, attempts, error and output.

import { runPath } from "../api/client";
import { useAnswer } from "../api/queries";
import type { StepRecord, StepReport } from "../api/types";
import { duration, moment, secondsBetween } from "../ui/format";
import { JsonView } from "../ui/JsonView";
import { Problem } from "../ui/Problem";
import { Section } from "../ui/Section";
import { StateBadge, StateIcon } from "../ui/State";
import { useRun } from "./context";
import { ErrorView } from "./ErrorView";
import { Waits } from "./Waits";

export function StepPanel({ address }: { address: string }) {
  const { run } = useRun();
  const { data: step, error } = useAnswer<StepReport>(runPath(run.id, "/step"), { address });
  if (!step) return <div className="section">{error ? <Problem error={error} /> : "Loading…"}</div>;
  return (
    <>
      <Waits waits={run.waits.filter((wait) => wait.address === address)} />
      <Record step={step} />
      {step.earlier_tries.length > 0 && (
        <Section title="Earlier tries">
          {step.earlier_tries.map((earlier, place) => (
            <details key={place}>
              <summary>{earlier.error ? `${earlier.status}: ${earlier.error.type}` : earlier.status}</summary>
              <Record step={earlier} />
            </details>
          ))}
        </Section>
      )}
    </>
  );
}

function Record({ step }: { step: StepRecord }) {
  return (
    <>
      <div className="section">
        <p className="row">
          <StateBadge state={step.status} />
          <strong>{step.label}</strong>
          {step.is_reused && <span className="quiet">reused from an earlier try</span>}
          {step.is_cached && <span className="quiet">from the cache, so no call was made</span>}
        </p>
      </div>
      {step.error && (
        <Section title="Error">
          <ErrorView error={step.error} />
        </Section>
      )}
      {(step.attempts.length > 0 || step.is_cached || step.input !== null) && (
        <Section title="Input">
          <JsonView value={step.input} name="input" />
        </Section>
      )}
      {step.status === "succeeded" && (
        <Section title="Output">
          <JsonView value={step.output} name="output" />
        </Section>
      )}
      {step.attempts.length > 0 && (
        <Section title="Attempts">
          <ol className="rows">
            {step.attempts.map(({ attempt, started, ended, error }, place) => (
              <li className="list-row" key={place}>
                <StateIcon state={error ? "failed" : "succeeded"} isAlone />
                <span>
                  Attempt {attempt} <small>{moment(started)}</small>
                </span>
                <small>{duration(secondsBetween(started, ended))}</small>
                {error && <small className="detail">{`${error.type}: ${error.message}`}</small>}
              </li>
            ))}
          </ol>
        </Section>
      )}
    </>
  );
}
