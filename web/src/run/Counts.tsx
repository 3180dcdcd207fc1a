// A node's counts. Each leads to the items or steps that it counts.

import { Link } from "wouter";
import type { NodeProgress } from "../api/types";
import { hasItems, useIsRecorded } from "../graph/nodeKinds";
import { count } from "../ui/format";
import { StateIcon } from "../ui/State";
import { useRun } from "./context";
import { countsOf, failuresInside } from "./progress";

function canList(node: NodeProgress, state: string, isRecorded: boolean) {
  if (hasItems(node.type)) return ["done", "failed", "skipped", "running", "waiting"].includes(state);
  return state === "failed" || (isRecorded && ["done", "undone", "running", "waiting"].includes(state));
}

/** With more than `mostWords` counts, their icons stand in for the words. */
export function Counts({ node, mostWords = Infinity }: { node: NodeProgress; mostWords?: number }) {
  const { run, view, panel } = useRun();
  const counts = countsOf(node, run);
  const inside = failuresInside(node, run);
  const isRecorded = useIsRecorded(node.type);
  return (
    <div className="counts">
      {counts.map(({ state, number }) => {
        const text = `${count(number)} ${state}`;
        const content = (
          <>
            <StateIcon state={state} /> {counts.length + (inside ? 2 : 0) > mostWords ? count(number) : text}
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
      {inside > 0 && (
        <Link href={panel({ node: node.node })} aria-label={`${count(inside)} failed inside ${node.node}`}>
          <StateIcon state="failed" /> {count(inside)} failed inside
        </Link>
      )}
    </div>
  );
}
