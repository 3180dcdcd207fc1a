// A run's failures, grouped by cause.

import { Link } from "wouter";
import type { Cause } from "../api/types";
import { count, counted } from "../ui/format";
import { Section } from "../ui/Section";
import { StateIcon } from "../ui/State";
import { useRun } from "./context";
import { ErrorView } from "./ErrorView";
import { FailureList } from "./StepLists";

const MOST_EXAMPLES = 3;

export function Causes({ causes }: { causes: Cause[] }) {
  const { panel } = useRun();
  if (!causes.length) return null;
  return (
    <Section title="Failures by cause">
      {causes.map((cause) => (
        <div className="card" key={cause.id}>
          <p className="row">
            <StateIcon state="failed" />
            <strong>{cause.type}</strong> <span className="quiet">in {cause.node}</span>
            <Link className="push" href={panel({ cause: cause.id })}>
              {counted(cause.count, "failure")}
            </Link>
          </p>
          <p className="message">
            {cause.messages_differ && <span className="quiet">For example: </span>}
            {cause.message}
          </p>
          <p className="row">
            {cause.examples.slice(0, MOST_EXAMPLES).map(({ address, item }) => (
              <Link className="tag clip" key={address} href={panel({ step: address })} title={address}>
                {item ?? address}
              </Link>
            ))}
            {cause.count > MOST_EXAMPLES && (
              <span className="quiet">and {count(cause.count - MOST_EXAMPLES)} more</span>
            )}
          </p>
        </div>
      ))}
    </Section>
  );
}

export function CausePanel({ id }: { id: string }) {
  const cause = useRun().run.causes.find((each) => each.id === id);
  if (!cause) return <p className="empty">The run's latest try has no failure with this cause.</p>;
  return (
    <Section title={`${counted(cause.count, "failure")} in ${cause.node}`}>
      <ErrorView error={{ ...cause, traceback: cause.traceback ?? undefined }} />
      <FailureList filter={{ cause: id }} empty="None are recorded yet." />
    </Section>
  );
}
