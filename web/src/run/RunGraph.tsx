// Draws a run's workflow, live.

import { Background, Controls, type Node, ReactFlow } from "@xyflow/react";
import { useMemo } from "react";
import type { Graph } from "../api/types";
import { edgeLabel, isQuickToLayOut, layOut } from "../graph/layout";
import { type Routed, RoutedEdge } from "../graph/RoutedEdge";
import { useRun } from "./context";
import { NodeTable } from "./NodeTable";
import { untaken } from "./progress";
import { RunNode } from "./RunNode";

const NODE_TYPES = { run: RunNode, frame: () => <div className="frame" /> };
const EDGE_TYPES = { routed: RoutedEdge };
const FIT = { padding: "24px", maxZoom: 1.1 } as const;

export function RunGraph({ graph }: { graph: Graph }) {
  if (isQuickToLayOut(graph)) return <Drawing graph={graph} />;
  return <NodeTable note="This workflow is too large to draw, so its nodes are listed." />;
}

function Drawing({ graph }: { graph: Graph }) {
  const { run } = useRun();
  const layout = useMemo(() => layOut(graph), [graph]);
  const closed = untaken(graph, run);
  // Counts change far more often than what is skipped, and the canvas measures every node that it is given anew.
  const skippedNodes = [...closed.nodes].join();
  const dimmedEdges = [...closed.edges].join();

  const nodes = useMemo((): Node[] => {
    const skipped = new Set(skippedNodes.split(","));
    const frames = [...layout.frames].map(([id, { x, y, ...size }]) => {
      return { id: `frame:${id}`, type: "frame", position: { x, y }, ...size, data: {}, zIndex: -1 };
    });
    const cards = graph.nodes.map((node) => {
      const { x, y, ...size } = layout.nodes.get(node.id)!;
      const data = { node, isSkipped: skipped.has(node.id) };
      return {
        id: node.id,
        type: "run",
        position: { x, y },
        ...size,
        measured: size,
        data,
        ariaRole: "group" as const,
        ariaLabel: `Node ${node.id}`,
      };
    });
    return [...frames, ...cards];
  }, [graph, layout, skippedNodes]);

  const edges = useMemo(() => {
    const dimmed = new Set(dimmedEdges.split(","));
    return graph.edges.map((edge): Routed => {
      const id = String(edge.number);
      const data = { route: layout.routes.get(edge.number)!, text: edgeLabel(edge), isDimmed: dimmed.has(id) };
      const ariaLabel = `${edge.source} to ${edge.target}${data.isDimmed ? ", not taken" : ""}`;
      return { id, type: "routed", source: edge.source, target: edge.target, data, ariaLabel };
    });
  }, [graph, layout, dimmedEdges]);

  return (
    <ReactFlow
      nodes={nodes}
      edges={edges}
      nodeTypes={NODE_TYPES}
      edgeTypes={EDGE_TYPES}
      nodesDraggable={false}
      nodesConnectable={false}
      nodesFocusable={false}
      edgesFocusable={false}
      elementsSelectable={false}
      panActivationKeyCode={null}
      minZoom={0.05}
      fitView
      fitViewOptions={FIT}
    >
      <Background gap={20} />
      <Controls showInteractive={false} fitViewOptions={FIT} />
    </ReactFlow>
  );
}
