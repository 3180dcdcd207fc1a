// What a run's calls have cost, what the cache has saved, and the waits that services have asked for.

import { Link } from "wouter";
import type { Pause, Spending } from "../api/types";
import { counted, duration, units } from "../ui/format";
import { Section } from "../ui/Section";
import { StateIcon } from "../ui/State";
import { useRun } from "./context";
import { useNow } from "./useNow";

export function Pauses({ pauses }: { pauses: Pause[] }) {
  // An interrupted run's last report still lists the pauses that it had.
  return useRun().run.status === "running" && pauses.length > 0 ? <Countdown pauses={pauses} /> : null;
}

function Countdown({ pauses }: { pauses: Pause[] }) {
  const { panel } = useRun();
  // No report comes while a run is paused, so the page counts the time down by itself.
  const now = useNow();
  const open = pauses.filter(({ until }) => until > now);
  if (!open.length) return null;
  return (
    <Section title="Paused, as a service asks">
      {open.map(({ until, pool, key, node }, place) => (
        <p className="row" key={place}>
          <StateIcon state="waiting" />
          {node ? <Link href={panel({ node })}>{node}</Link> : <span>pool {key ? `${pool} (${key})` : pool}</span>}
          <span className="quiet push">{duration(Math.ceil(until - now))} left</span>
        </p>
      ))}
    </Section>
  );
}

export function Budgets({ spending }: { spending: Spending[] }) {
  if (!spending.length) return null;
  return (
    <Section title="Spending">
      {spending.map(({ pool, spent, budget }) => (
        <div className="item-bar" role="group" aria-label={`Pool ${pool}`} key={pool}>
          <p className="row">
            <strong>{pool}</strong>
            <span className="quiet push">
              {units(spent)} spent{budget !== null && ` of a budget of ${units(budget)}`}
            </span>
          </p>
          {budget !== null && (
            <div className="bar" aria-hidden>
              {spent > 0 && (
                <span
                  data-state={spent < budget ? "running" : "waiting"}
                  style={{ flexBasis: `${Math.min(spent / budget, 1) * 100}%` }}
                />
              )}
            </div>
          )}
        </div>
      ))}
    </Section>
  );
}

export function CacheHits() {
  const { run, panel } = useRun();
  const hits = Object.entries(run.cache_hits);
  if (!hits.length) return null;
  return (
    <Section title="Cache">
      {hits.map(([node, number]) => (
        <p className="row" key={node}>
          <Link href={panel({ node })}>{node}</Link>
          <span className="quiet push">{counted(number, "hit")}</span>
        </p>
      ))}
    </Section>
  );
}
