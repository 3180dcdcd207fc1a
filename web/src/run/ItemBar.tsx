// How far the items of a for_each or loop have got, with their rate and the time left.

import type { NodeProgress } from "../api/types";
import { duration, rate } from "../ui/format";
import { useRun } from "./context";
import { paceOf } from "./pace";
import { countsOf, extentOf } from "./progress";

export function ItemBar({ node }: { node: NodeProgress }) {
  const { run, history } = useRun();
  const pace = paceOf(history, node);
  const unread = (node.estimate ?? 0) - (node.total ?? 0);
  return (
    <div className="item-bar">
      <div className="bar" aria-hidden>
        {countsOf(node, run).map(({ state, number }) => (
          <span key={state} data-state={state} style={{ flexGrow: number }} />
        ))}
        {unread > 0 && <span data-state="queued" style={{ flexGrow: unread }} />}
      </div>
      <div className="row quiet">
        <span>{extentOf(node, run)}</span>
        {pace && (
          <span className="push">
            {rate(pace.perSecond)}
            {pace.secondsLeft !== null && ` · ${duration(Math.max(pace.secondsLeft, 1))} left`}
          </span>
        )}
      </div>
    </div>
  );
}
