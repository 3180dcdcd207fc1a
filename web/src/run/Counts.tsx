// A node's counts. Each leads to the items or steps that it counts.

import { Link } from "wouter";
import type { NodeProgress } from "../api/types";
import { hasItems, useIsRecorded } from "../graph/nodeKinds";
import { count } from "../ui/format";
import { StateIcon } from "../ui/State";
import { useRun } from "./context";

export function countsOf(node: NodeProgress) {
  const counts = [
    { state: "done", number: node.done },
    { state: "failed", number: node.failed },
    { state: "skipped", number: node.skipped },
    { state: "cancelled", number: node.cancelled },
    { state: "running", number: node.running },
    { state: hasItems(node.type) ? "queued" : "waiting", number: node.waiting },
  ] as const;
  return counts.filter(({ number }) => number > 0);
}

function canList(node: NodeProgress, state: string, isRecorded: boolean) {
  if (hasItems(node.type)) return state !== "queued" && state !== "cancelled";
  return state === "failed" || (isRecorded && ["done", "running", "waiting"].includes(state));
}

/** With more than `mostWords` counts, their icons stand in for the words. */
export function Counts({ node, mostWords = Infinity }: { node: NodeProgress; mostWords?: number }) {
  const { view, panel } = useRun();
  const counts = countsOf(node);
  const isRecorded = useIsRecorded(node.type);
  return (
    <div className="counts">
      {counts.map(({ state, number }) => {
        const text = `${count(number)} ${state}`;
        const content = (
          <>
            <StateIcon state={state} /> {counts.length > mostWords ? count(number) : text}
          </>
        );
        return canList(node, state, isRecorded) ? (
          <Link
            key={state}
            href={panel({ node: node.node, status: state })}
            title={text}
            aria-label={`${text} in ${node.node}`}
            aria-current={view.node === node.node && view.status === state}
          >
            {content}
          </Link>
        ) : (
          <span key={state} title={text}>
            {content}
          </span>
        );
      })}
    </div>
  );
}
