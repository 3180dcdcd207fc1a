// How far the items of a for_each or loop have got, with their rate and the time left.

import type { NodeProgress } from "../api/types";
import { count, counted, duration, rate } from "../ui/format";
import { useRun } from "./context";
import { countsOf } from "./Counts";
import { finishedOf, paceOf } from "./pace";
import { pagesOf } from "./progress";

export function ItemBar({ node }: { node: NodeProgress }) {
  const { run, history } = useRun();
  const pace = paceOf(history, node);
  const pages = pagesOf(node, run);
  const hasMorePages = pages !== undefined && pages.running + pages.waiting + pages.failed + pages.cancelled > 0;
  const total = node.estimate ?? node.total ?? 0;
  const unread = total - (node.total ?? 0);
  const isGrowing = !node.is_total_final && (node.running + node.waiting > 0 || hasMorePages);
  const whole =
    node.estimate === null ? counted(total, "item") + (isGrowing ? " so far" : "") : `about ${count(total)}`;
  return (
    <div className="item-bar">
      <div className="bar" aria-hidden>
        {countsOf(node).map(({ state, number }) => (
          <span key={state} data-state={state} style={{ flexGrow: number }} />
        ))}
        {unread > 0 && <span data-state="queued" style={{ flexGrow: unread }} />}
      </div>
      <div className="row quiet">
        <span>{node.total === null ? "No items opened" : `${count(finishedOf(node))} of ${whole}`}</span>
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
