// Says what each open join is waiting for.

import type { OpenJoin } from "../api/types";
import { count } from "../ui/format";
import { Section } from "../ui/Section";
import { StateIcon } from "../ui/State";

const MOST_JOINS = 10;
const MOST_AWAITED = 4;

export function Joins({ joins, total = joins.length }: { joins: OpenJoin[]; total?: number }) {
  if (!joins.length) return null;
  const shown = joins.slice(0, MOST_JOINS);
  return (
    <Section title="Open joins">
      {shown.map((join) => (
        <div className="card" key={join.address}>
          <p className="row">
            <StateIcon state="waiting" />
            <strong>{join.address}</strong> <span className="quiet">{join.type}</span>
          </p>
          <p>{tally(join)}</p>
          {join.waiting_for.length > 0 && <p className="quiet">Waiting for {awaited(join)}</p>}
        </div>
      ))}
      {total > shown.length && <p className="quiet">And {count(total - shown.length)} more.</p>}
    </Section>
  );
}

function tally({ arrived, failed, skipped, total, needed }: OpenJoin) {
  const parts = [
    total === null ? `${count(arrived)} arrived` : `${count(arrived)} of ${count(total)} arrived`,
    needed !== null && needed !== total && `${count(needed)} needed`,
    failed && `${count(failed)} failed`,
    skipped && `${count(skipped)} skipped`,
  ];
  return parts.filter(Boolean).join(", ");
}

function awaited({ waiting_for, arrived, failed, skipped, total }: OpenJoin) {
  const named = waiting_for.slice(0, MOST_AWAITED);
  const others = (total === null ? waiting_for.length : total - arrived - failed - skipped) - named.length;
  if (others <= 0) return named.join(", ");
  return `${named.join(", ")} and ${total === null ? "" : count(others)} more`;
}
