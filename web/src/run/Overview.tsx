// What needs attention in a run, and how it ended.

import { Link } from "wouter";
import { counted, moment } from "../ui/format";
import { Section } from "../ui/Section";
import { StateBadge } from "../ui/State";
import { Causes } from "./Causes";
import { useRun } from "./context";
import { ErrorView } from "./ErrorView";
import { Joins } from "./Joins";
import { isHalted } from "./progress";
import { Files, RunValue } from "./Recorded";
import { Budgets, CacheHits, Pauses } from "./Services";
import { RunningSteps } from "./StepLists";
import { FailedUndos, PossiblyDone } from "./Undoing";
import { Waits } from "./Waits";

export function Overview() {
  const { run, panel } = useRun();
  const notes = [
    run.tolerated && `${counted(run.tolerated, "failure")} tolerated.`,
    run.handled && `${counted(run.handled, "failure")} handled.`,
    run.skipped_items && `${counted(run.skipped_items, "item")} skipped.`,
    ...run.notes,
  ].filter(Boolean);
  return (
    <>
      <Waits waits={run.waits} total={run.open_waits} />
      {run.error && (
        <Section title={isHalted(run) ? "Why it stopped" : "Why it ended"}>
          {isHalted(run) ? (
            <p className="notice message">{run.error.message}</p>
          ) : (
            <ErrorView error={{ ...run.error, traceback: run.traceback ?? undefined }} />
          )}
          {run.error.address && (
            <p className="quiet">
              at <Link href={panel({ step: run.error.address })}>{run.error.address}</Link>
            </p>
          )}
        </Section>
      )}
      <FailedUndos />
      {run.wake_at && (
        <Section title="Parked">
          <p>
            It takes no process until <time dateTime={run.wake_at}>{moment(run.wake_at)}</time>, when its next timer is
            due.
          </p>
        </Section>
      )}
      <Pauses pauses={run.pauses} />
      {run.finishing > 0 && (
        <Section title={`${counted(run.finishing, "step")} still finishing`}>
          <p>A function in a thread cannot be stopped. What it returns is recorded, and it is not started twice.</p>
        </Section>
      )}
      <Causes causes={run.causes} />
      <PossiblyDone />
      <Budgets spending={run.spending} />
      <CacheHits />
      {run.status === "succeeded" && <RunValue part="output" title="Result" />}
      {run.status !== "running" && <Files />}
      <Joins joins={run.joins} total={run.open_joins} />
      <RunningSteps addresses={run.running} />
      {notes.length > 0 && (
        <Section title="Notes">
          {notes.map((note, place) => (
            <p key={place}>{note}</p>
          ))}
        </Section>
      )}
      <RunValue part="input" title="Input" />
      {run.tries.length > 1 && (
        <Section title="Tries">
          {run.tries.map((each, place) => (
            <p className="row" key={place} title={each.error?.message}>
              Try {place + 1} <StateBadge state={each.status} />
              <span className="quiet push">{moment(each.started)}</span>
            </p>
          ))}
        </Section>
      )}
    </>
  );
}
