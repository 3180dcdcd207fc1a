// Shows what ran side by side, and what was slowest.

import { Link } from "wouter";
import { runPath } from "../api/client";
import { useAnswer } from "../api/queries";
import type { TimedAttempt, Timeline } from "../api/types";
import { counted } from "../ui/format";
import { Problem } from "../ui/Problem";
import { Chart, type Lane, lengthOf, type Span } from "./Chart";
import { useRun } from "./context";
import { stateOfStep } from "./progress";

const MOST_SLOWEST = 8;

export function TimelineView() {
  const { run, view, changed } = useRun();
  const { data, error } = useAnswer<Timeline>(runPath(run.id, "/timeline"), { under: view.under });
  return (
    <div className="scroller timeline">
      {view.under && (
        <p className="row">
          Inside <code>{view.under}</code> <Link href={changed({ under: undefined })}>Show the whole run</Link>
        </p>
      )}
      <Problem error={error} />
      {data && (data.steps.length ? <Charts timeline={data} /> : <p className="empty">No step has begun.</p>)}
    </div>
  );
}

function Charts({ timeline }: { timeline: Timeline }) {
  const { view, changed, panel } = useRun();
  const steps = inOrder(timeline.steps);
  // The spans and the slowest steps are the whole run's.
  const hasSummary = !view.under && timeline.spans.length > 0 && timeline.spans.length < steps.length;
  const slowest = hasSummary && !timeline.is_complete ? timeline.slowest.slice(0, MOST_SLOWEST) : [];
  const ran = [...slowest, ...steps.filter((step) => !sourceOf(step))];
  const longest = ran.toSorted((one, other) => lengthOf(other) - lengthOf(one))[0];
  const stepLane = (step: Timeline["slowest"][number]): Lane => ({
    started: step.started,
    ended: step.ended,
    href: changed({ step: step.address }),
    name: step.item ? `${step.node} · ${step.item}` : step.address,
    isSlowest: ran.length > 1 && step.address === longest?.address && step.started === longest.started,
  });
  const stepLanes = steps.map((step): Lane => {
    const lane = stepLane(step);
    const name = (step.attempt ?? 1) > 1 && !step.is_reused ? `${lane.name} (attempt ${step.attempt})` : lane.name;
    return { ...lane, name, status: stateOfStep(step), source: sourceOf(step) };
  });
  const nodeLanes = inOrder(timeline.spans).map((span) => ({
    ...span,
    href: panel({ node: span.node }),
    name: span.node,
  }));
  const whole = extentOf(hasSummary ? [...steps, ...timeline.spans] : steps);
  return (
    <>
      {hasSummary && <Chart title="Nodes, from first step to last" lanes={nodeLanes} extent={whole} />}
      {slowest.length > 0 && <Chart title="Slowest steps" lanes={slowest.map(stepLane)} extent={whole} />}
      <Chart
        title={timeline.is_complete ? "Steps" : `The first ${counted(steps.length, "step")} of more`}
        lanes={stepLanes}
        extent={extentOf(steps)}
      />
    </>
  );
}

const sourceOf = (step: TimedAttempt): Lane["source"] =>
  step.is_reused ? "reused" : step.attempt === 0 ? "cached" : undefined;

const inOrder = <Each extends Span>(spans: Each[]) => spans.toSorted((one, other) => one.started - other.started);

const extentOf = (spans: Span[]): Span => ({
  started: Math.min(...spans.map((span) => span.started)),
  ended: Math.max(...spans.map((span) => span.ended)),
});
