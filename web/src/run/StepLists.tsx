// Lists of steps and failures. Each row opens its step.

import { Link } from "wouter";
import { type Query, runPath } from "../api/client";
import { useRows } from "../api/queries";
import type { FailureRow, Place, StepRow } from "../api/types";
import { count, duration } from "../ui/format";
import { Paged } from "../ui/Paged";
import { Section } from "../ui/Section";
import { type State, StateIcon } from "../ui/State";
import { useRun } from "./context";
import { stateOfStep } from "./progress";

const MOST_RUNNING = 8;

interface ListProps {
  filter: Query;
  empty?: string;
}

/** Inside an item the label is known already, so a row goes by what follows the item's address. */
function nameOf({ address, item }: Place, { under }: Query) {
  return under ? address.slice(String(under).length + 1) : (item ?? address);
}

function remarkOn(step: StepRow) {
  const state = stateOfStep(step);
  if (state !== step.status) return state;
  return step.is_reused ? "reused" : duration(step.ended - step.started);
}

export function StepList({ filter, empty }: ListProps) {
  const steps = useRows<StepRow>(runPath(useRun().run.id, "/steps"), "steps", filter);
  return (
    <Paged rows={steps} empty={empty}>
      {(rows) => (
        <ul className="rows">
          {rows.map((step) => (
            <StepLink
              key={`${step.address} ${step.attempt}`}
              address={step.address}
              state={stateOfStep(step)}
              name={nameOf(step, filter)}
              remark={remarkOn(step)}
              detail={step.item || filter.under ? step.preview : `${step.input_preview} → ${step.preview}`}
            />
          ))}
        </ul>
      )}
    </Paged>
  );
}

export function FailureList({ filter, empty }: ListProps) {
  const failures = useRows<FailureRow>(runPath(useRun().run.id, "/failures"), "failures", filter);
  return (
    <Paged rows={failures} empty={empty}>
      {(rows) => (
        <ul className="rows">
          {rows.map((failure, place) => (
            <StepLink
              key={`${failure.address} ${place}`}
              address={failure.address}
              state="failed"
              name={nameOf(failure, filter)}
              remark={failure.is_handled ? "handled" : undefined}
              detail={`${failure.type}: ${failure.message}`}
            />
          ))}
        </ul>
      )}
    </Paged>
  );
}

/** `total` is how many are running, if `addresses` may be only some. */
export function RunningList({ addresses, total = 0 }: { addresses: string[]; total?: number }) {
  if (useRun().run.status !== "running" || !addresses.length) return null;
  return (
    <ul className="rows">
      {addresses.map((address) => (
        <StepLink key={address} address={address} state="running" name={address} />
      ))}
      {total > addresses.length && (
        <li className="list-row quiet">And {count(total - addresses.length)} more running.</li>
      )}
    </ul>
  );
}

export function RunningSteps({ addresses }: { addresses: string[] }) {
  if (useRun().run.status !== "running" || !addresses.length) return null;
  return (
    <Section title={addresses.length > MOST_RUNNING ? "Some of the steps in flight" : "In flight"}>
      <RunningList addresses={addresses.slice(0, MOST_RUNNING)} />
    </Section>
  );
}

function StepLink(props: { address: string; state: State; name: string; remark?: string; detail?: string }) {
  return (
    <li>
      <Link className="list-row" href={useRun().changed({ step: props.address })} title={props.address}>
        <StateIcon state={props.state} isAlone />
        <span className="clip">{props.name}</span>
        <small>{props.remark}</small>
        {props.detail && <small className="detail clip mono">{props.detail}</small>}
      </Link>
    </li>
  );
}
