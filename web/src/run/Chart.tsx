// Bars along an axis of time.

import { Link } from "wouter";
import { duration } from "../ui/format";
import { type State, StateIcon } from "../ui/State";

export interface Span {
  started: number;
  ended: number;
}

export interface Lane extends Span {
  href: string;
  name: string;
  status?: State;
  isSlowest?: boolean;
  /** If it did not run, and so has no bar and no duration: where its result came from. */
  source?: "reused" | "cached";
}

const TICKS = [0, 0.25, 0.5, 0.75, 1];

export const lengthOf = (span: Span) => span.ended - span.started;

export function Chart({ title, lanes, extent }: { title: string; lanes: Lane[]; extent: Span }) {
  const percent = (seconds: number) => `${(100 * seconds) / (lengthOf(extent) || 1)}%`;
  return (
    <section aria-label={title}>
      <div className="lane axis">
        <h3>{title}</h3>
        <span className="ticks" aria-hidden>
          {TICKS.map((share) => (
            <small key={share}>{share ? duration(share * lengthOf(extent)) : 0}</small>
          ))}
        </span>
      </div>
      {lanes.map((lane, place) => (
        <Link key={place} className="lane" href={lane.href} title={lane.name}>
          <span className="lane-name">
            {lane.status && <StateIcon state={lane.status} isAlone />}
            <span className="clip">{lane.name}</span>
            {lane.isSlowest && <span className="tag">slowest</span>}
          </span>
          <span className="track">
            {!lane.source && (
              <span
                data-state={lane.status ?? "running"}
                style={{ left: percent(lane.started - extent.started), width: percent(lengthOf(lane)) }}
              />
            )}
          </span>
          <small>{lane.source ?? duration(lengthOf(lane))}</small>
        </Link>
      ))}
    </section>
  );
}
