// One step: its input, attempts, error and output.

import { useQuery } from "@tanstack/react-query";
import { useMemo } from "react";
import { Link } from "wouter";
import { runPath } from "../api/client";
import { membersOf } from "../api/jsonText";
import type { StepRecord } from "../api/types";
import { duration, moment, secondsBetween } from "../ui/format";
import { JsonView } from "../ui/JsonView";
import { Problem } from "../ui/Problem";
import { Section } from "../ui/Section";
import { StateBadge, StateIcon } from "../ui/State";
import { useRun } from "./context";
import { ErrorView } from "./ErrorView";
import { getBlob } from "./queries";
import { Rerun } from "./Rerun";
import { Waits } from "./Waits";

export function StepPanel({ address }: { address: string }) {
  const { run } = useRun();
  const path = runPath(run.id, "/step");
  // The report is kept as text, so that the values in it stay as they were recorded.
  const { data: text, error } = useQuery({
    queryKey: [path, address],
    queryFn: async ({ signal }) => (await getBlob(path, { address }, signal)).text(),
  });
  const earlier = useMemo(() => [...membersOf(membersOf(text ?? "").get("earlier_tries") ?? "").values()], [text]);
  if (!text) return <div className="section">{error ? <Problem error={error} /> : "Loading…"}</div>;
  return (
    <>
      <Waits waits={run.waits.filter((wait) => wait.address === address)} />
      <Record text={text} isLatest />
      {earlier.length > 0 && (
        <Section title="Earlier tries">
          {earlier.map((each, place) => (
            <details key={place}>
              <summary>{outcomeOf(JSON.parse(each))}</summary>
              <Record text={each} />
            </details>
          ))}
        </Section>
      )}
    </>
  );
}

const outcomeOf = ({ status, error }: StepRecord) => (error ? `${status}: ${error.type}` : status);

function Record({ text, isLatest }: { text: string; isLatest?: boolean }) {
  const { run, changed } = useRun();
  const [step, parts] = useMemo(() => [JSON.parse(text) as StepRecord, membersOf(text)] as const, [text]);
  const item = step.address.slice(0, step.address.lastIndexOf("]") + 1);
  return (
    <>
      <div className="section">
        <p className="row">
          <StateBadge state={step.is_undone ? "undone" : step.status} />
          <strong>{step.label}</strong>
          {step.is_reused && <span className="quiet">reused from an earlier try</span>}
          {step.is_cached && <span className="quiet">from the cache, so no call was made</span>}
          {isLatest && step.is_undone && <Link href={changed({ step: `${step.address}/undo` })}>See its undo</Link>}
        </p>
        {isLatest && run.possibly_done.includes(step.address) && (
          <p className="notice">Possibly done: it was cut off, so nobody knows whether it had its effect.</p>
        )}
        {isLatest && item && (step.status === "succeeded" || step.status === "failed") && (
          <Rerun item={{ address: item, item: step.label }} />
        )}
      </div>
      {step.error && (
        <Section title="Error">
          <ErrorView error={step.error} />
        </Section>
      )}
      {(step.attempts.length > 0 || step.is_cached || step.input !== null) && (
        <Section title="Input">
          <JsonView text={parts.get("input")!} name="input" />
        </Section>
      )}
      {step.status === "succeeded" && (
        <Section title="Output">
          <JsonView text={parts.get("output")!} name="output" />
        </Section>
      )}
      {step.attempts.length > 0 && (
        <Section title="Attempts">
          <ol className="rows">
            {step.attempts.map(({ attempt, started, ended, error, log }, place) => (
              <li className="list-row" key={place}>
                <StateIcon state={error ? "failed" : step.status === "cancelled" ? "cancelled" : "succeeded"} isAlone />
                <span>
                  Attempt {attempt} <small>{moment(started)}</small>
                </span>
                <small>{duration(secondsBetween(started, ended))}</small>
                {error && <small className="detail">{`${error.type}: ${error.message}`}</small>}
                {log && (
                  <pre className="detail" role="log" aria-label={`Log of attempt ${attempt}`}>
                    {log}
                  </pre>
                )}
              </li>
            ))}
          </ol>
        </Section>
      )}
    </>
  );
}
