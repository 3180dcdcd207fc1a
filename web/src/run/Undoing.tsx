// What undoing has left for a person to see to.

import { Link } from "wouter";
import { Section } from "../ui/Section";
import { useRun } from "./context";
import { ErrorView } from "./ErrorView";

/** The report lists no more failed undos than this. */
const MOST_LISTED = 100;
const COUNT_OF_THE_REST = /^[\d,]+ more$/;

export function FailedUndos() {
  const { run, panel } = useRun();
  if (!run.failed_undos.length) return null;
  return (
    <Section title="Undos that failed">
      <p>What these steps did is still in place. Mend the cause, and retry.</p>
      {run.failed_undos.map(({ address, item, type, message }) => (
        <div className="card" key={address}>
          <p>
            <Link href={panel({ step: address })}>{address}</Link> <span className="quiet">{item}</span>
          </p>
          <ErrorView error={{ type, message }} />
        </div>
      ))}
      {run.failed_undos.length >= MOST_LISTED && <p className="quiet">These are the first {MOST_LISTED}.</p>}
    </Section>
  );
}

export function PossiblyDone() {
  const { run, panel } = useRun();
  if (!run.possibly_done.length) return null;
  return (
    <Section title="Possibly done">
      <p>These steps were cut off, so nobody knows whether they had their effect. They have not been undone.</p>
      {run.possibly_done.map((step, place) => (
        <p key={place}>{COUNT_OF_THE_REST.test(step) ? `And ${step}.` : <Link href={panel({ step })}>{step}</Link>}</p>
      ))}
    </Section>
  );
}
