// Shows what ran side by side, and what was slowest.

import { Link } from "wouter";
import { runPath } from "../api/client";
import { useAnswer } from "../api/queries";
import type { Timeline } from "../api/types";
import { counted, duration } from "../ui/format";
import { Problem } from "../ui/Problem";
import { Section } from "../ui/Section";
import { type State, StateIcon } from "../ui/State";
import { useRun } from "./context";

interface Span {
  started: number;
  ended: number;
}

const TICKS = [0, 0.25, 0.5, 0.75, 1];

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
      {data && (data.steps.length ? <Charts timeline={data} /> : <p className="empty">No step has ended.</p>)}
    </div>
  );
}

function Charts({ timeline }: { timeline: Timeline }) {
  const { view, changed, panel } = useRun();
  const steps = timeline.steps.toSorted((one, other) => one.started - other.started);
  // The spans and the slowest steps are the whole run's.
  const isWhole = !view.under;
  const all: Span[] = isWhole ? [...steps, ...timeline.spans, ...timeline.slowest] : steps;
  const whole = {
    started: Math.min(...all.map((span) => span.started)),
    ended: Math.max(...all.map((span) => span.ended)),
  };
  const longest = steps.reduce((one, other) => (lengthOf(other) > lengthOf(one) ? other : one));
  const slowest = (isWhole && timeline.slowest[0]) || longest;
  const stepLane = (step: Timeline["slowest"][number] & { status?: State }, place: number) => (
    <Lane
      key={place}
      href={changed({ step: step.address })}
      name={step.item ? `${step.node} · ${step.item}` : step.address}
      state={step.status}
      isSlowest={steps.length > 1 && step.address === slowest.address}
      span={step}
      whole={whole}
    />
  );
  return (
    <>
      <div className="lane axis" aria-hidden>
        <span />
        <span className="ticks">
          {TICKS.map((share) => (
            <small key={share}>{share ? duration(share * lengthOf(whole)) : 0}</small>
          ))}
        </span>
      </div>
      {isWhole && timeline.spans.length < steps.length && (
        <Section title="Nodes, from first step to last">
          {timeline.spans
            .toSorted((one, other) => one.started - other.started)
            .map((span) => (
              <Lane key={span.node} href={panel({ node: span.node })} name={span.node} span={span} whole={whole} />
            ))}
        </Section>
      )}
      {isWhole && !timeline.is_complete && <Section title="Slowest steps">{timeline.slowest.map(stepLane)}</Section>}
      <Section title={timeline.is_complete ? "Steps" : `The first ${counted(steps.length, "step")}`}>
        {steps.map(stepLane)}
      </Section>
    </>
  );
}

const lengthOf = (span: Span) => span.ended - span.started;

function Lane(props: { href: string; name: string; state?: State; isSlowest?: boolean; span: Span; whole: Span }) {
  const { span, whole } = props;
  const percent = (seconds: number) => `${(100 * seconds) / (lengthOf(whole) || 1)}%`;
  return (
    <Link className="lane" href={props.href} title={props.name}>
      <span className="lane-name">
        {props.state && <StateIcon state={props.state} isAlone />}
        <span className="clip">{props.name}</span>
        {props.isSlowest && <span className="tag">slowest</span>}
      </span>
      <span className="track">
        <span
          data-state={props.state ?? "running"}
          style={{ left: percent(span.started - whole.started), width: percent(lengthOf(span)) }}
        />
      </span>
      <small>{duration(lengthOf(span))}</small>
    </Link>
  );
}
