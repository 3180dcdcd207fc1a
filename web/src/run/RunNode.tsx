// A node in a run's graph, with its state and counts.

import { Handle, type Node, type NodeProps, Position, useReactFlow } from "@xyflow/react";
import type { FocusEvent } from "react";
import { Link } from "wouter";
import type { GraphNode } from "../api/types";
import { NodeCard } from "../graph/NodeCard";
import { hasItems } from "../graph/nodeKinds";
import { StateIcon } from "../ui/State";
import { useRun } from "./context";
import { Counts } from "./Counts";
import { ItemBar } from "./ItemBar";
import { countsOf, stateOf } from "./progress";

export type RunNodeType = Node<{ node: GraphNode; isSkipped: boolean }, "run">;

export function RunNode({ data: { node, isSkipped } }: NodeProps<RunNodeType>) {
  const { run, view, panel } = useRun();
  const progress = run.nodes.find((each) => each.node === node.id);
  const state = isSkipped ? "skipped" : stateOf(progress, run);
  const title = (
    <Link className="cover" href={panel({ node: node.id })} title={node.description ?? node.id}>
      {node.id}
    </Link>
  );
  return (
    <div className="run-node" onFocus={useReveal()}>
      <Handle type="target" position={Position.Top} isConnectable={false} />
      <NodeCard
        type={node.type}
        title={title}
        mark={<StateIcon state={state} isAlone />}
        state={state}
        isSelected={view.node === node.id}
      >
        {progress && hasItems(node.type) && <ItemBar node={progress} />}
        {progress && countsOf(progress, run).length ? (
          <Counts node={progress} mostWords={hasItems(node.type) ? 4 : 2} />
        ) : (
          <div className="counts quiet">{state === "unreached" ? "not reached" : state}</div>
        )}
      </NodeCard>
      <Handle type="source" position={Position.Bottom} isConnectable={false} />
    </div>
  );
}

/** Brings a node that is out of sight into view when the keyboard reaches it. */
function useReveal() {
  const flow = useReactFlow();
  return (event: FocusEvent<HTMLElement>) => {
    const canvas = event.currentTarget.closest(".react-flow")?.getBoundingClientRect();
    const box = event.currentTarget.getBoundingClientRect();
    if (!canvas || !event.target.matches(":focus-visible")) return;
    if (box.top >= canvas.top && box.bottom <= canvas.bottom && box.left >= canvas.left && box.right <= canvas.right)
      return;
    const { x, y } = flow.screenToFlowPosition({ x: box.x + box.width / 2, y: box.y + box.height / 2 });
    void flow.setCenter(x, y, { zoom: flow.getZoom() });
  };
}
