// Places a graph's nodes from top to bottom, with a frame around each for_each or loop and its body.

import dagre from "@dagrejs/dagre";
import type { Rect, XYPosition } from "@xyflow/react";
import type { Graph, GraphEdge, GraphNode } from "../api/types";
import { hasItems } from "./nodeKinds";

export interface Route {
  bends: XYPosition[];
  label: XYPosition;
}

export interface Layout {
  nodes: Map<string, Rect>;
  /** By the id of the for_each or loop. */
  frames: Map<string, Rect>;
  /** By the edge's number. */
  routes: Map<number, Route>;
}

const MOST = { nodes: 500, ranksPassed: 5000 };
const LABEL = { characterWidth: 6.7, padding: 16, widest: 220, height: 20 };

export const sizeOf = (node: GraphNode) =>
  hasItems(node.type) ? { width: 440, height: 104 } : { width: 224, height: 62 };

export function edgeLabel(edge: GraphEdge) {
  const port = edge.source_port === "main" ? null : edge.source_port;
  const reset = edge.target_port === "reset" ? "→ reset" : null;
  return [port, edge.when && `if ${edge.when}`, reset].filter(Boolean).join(" ");
}

/** Whether `layOut` takes about a second at most. Its work grows with the ranks that edges pass through. */
export function isQuickToLayOut({ nodes, edges }: Pick<Graph, "nodes" | "edges">) {
  if (nodes.length > MOST.nodes) return false;
  const entering = Map.groupBy(edges, (edge) => edge.target);
  const ranks = new Map<string, number>();
  let passed = 0;
  for (const { id } of nodes) {
    const above = (entering.get(id) ?? []).map((edge) => ranks.get(edge.source) ?? 0);
    const rank = Math.max(0, ...above) + 1;
    ranks.set(id, rank);
    passed += above.reduce((sum, source) => sum + rank - source, 0);
  }
  return passed <= MOST.ranksPassed;
}

export function layOut({ nodes, edges }: Pick<Graph, "nodes" | "edges">, measure = sizeOf): Layout {
  const graph = new dagre.graphlib.Graph({ compound: true, multigraph: true });
  const splits = nodes.filter((node) => hasItems(node.type));
  graph.setGraph({ rankdir: "TB", nodesep: 28, edgesep: 20, ranksep: 38 });

  for (const split of splits) graph.setNode(`frame:${split.id}`, {});
  for (const node of nodes) {
    graph.setNode(`node:${node.id}`, measure(node));
    if (hasItems(node.type)) graph.setParent(`node:${node.id}`, `frame:${node.id}`);
    if (node.group) graph.setParent(`${hasItems(node.type) ? "frame" : "node"}:${node.id}`, `frame:${node.group}`);
  }
  const keyOf = (edge: GraphEdge) => ({ v: `node:${edge.source}`, w: `node:${edge.target}`, name: `${edge.number}` });
  // dagre puts the edge that it is given last on the left, and branches should read in edge order.
  for (const edge of edges.toReversed()) graph.setEdge(keyOf(edge), labelSize(edgeLabel(edge)));
  dagre.layout(graph);

  const rectOf = (key: string): Rect => {
    const { x, y, width, height } = graph.node(key);
    return { x: x - width / 2, y: y - height / 2, width, height };
  };
  const routeOf = (edge: GraphEdge): Route => {
    const { points, x = 0, y = 0 } = graph.edge(keyOf(edge));
    return { bends: points.slice(1, -1), label: { x, y } };
  };
  return {
    nodes: new Map(nodes.map(({ id }) => [id, rectOf(`node:${id}`)])),
    frames: new Map(splits.map(({ id }) => [id, rectOf(`frame:${id}`)])),
    routes: new Map(edges.map((edge) => [edge.number, routeOf(edge)])),
  };
}

function labelSize(text: string) {
  if (!text) return {};
  const width = Math.min(text.length * LABEL.characterWidth + LABEL.padding, LABEL.widest);
  return { width, height: LABEL.height, labelpos: "c" };
}
