// Reads the state of nodes and edges from a run's counts.

import type { Graph, NodeProgress, RunReport, StepRow } from "../api/types";
import { hasItems } from "../graph/nodeKinds";
import type { State } from "../ui/State";
import { finishedOf } from "./pace";

/** The counts of the step that fetches a for_each's pages, if it has one. */
export const pagesOf = (node: NodeProgress, run: RunReport) =>
  hasItems(node.type) ? run.nodes.find((each) => each.node === `${node.node}/pages`) : undefined;

export const isCached = (step: StepRow) => step.attempt === 0;

/** A node may be named like a member that every object has. */
export const hitsOf = (node: string, { cache_hits }: RunReport) =>
  Object.hasOwn(cache_hits, node) ? cache_hits[node]! : 0;

/** Whether a step or a budget has stopped the run, which is then no failure. */
export const isHalted = ({ status, error }: RunReport) =>
  status === "cancelled" && (error?.type === "Stop" || error?.type === "BudgetSpent");

/** The pool whose budget has stopped the run. Only the error's message names it. */
export function spentPool({ error, spending }: RunReport) {
  if (error?.type !== "BudgetSpent") return undefined;
  return spending.find(({ pool }) => error.message.startsWith(`pool '${pool}' `));
}

export function stateOf(node: NodeProgress | undefined, run: RunReport): State {
  if (!node) return "unreached";
  const isLive = run.status === "running" || run.status === "waiting";
  if (node.running || node.waiting) {
    if (!isLive) return "unfinished";
    return node.running && run.status === "running" ? "running" : "waiting";
  }
  // The counts are those of the items, which may all be done while a page is on its way, or after one has failed.
  const pages = pagesOf(node, run);
  if (pages && (pages.running || pages.waiting)) return stateOf(pages, run);
  if (node.failed || pages?.failed) return "failed";
  if (hasItems(node.type) && run.causes.some((cause) => cause.node === node.node)) return "failed";
  if (node.done || node.total !== null) return "done";
  if (node.cancelled) return "cancelled";
  return node.skipped ? "skipped" : "unreached";
}

/** The numbers of the edges that have settled and never delivered, and the nodes that only those lead to. */
export function untaken(graph: Graph, run: RunReport) {
  const progress = new Map(run.nodes.map((node) => [node.node, node]));
  const leaving = Map.groupBy(graph.edges, (edge) => edge.source);
  const entering = Map.groupBy(graph.edges, (edge) => edge.target);
  const edges = new Set<number>();
  const nodes = new Set<string>();
  for (const { id } of graph.nodes) {
    const node = progress.get(id);
    const state = stateOf(node, run);
    // The nodes inside a split that was skipped are never counted.
    const isCutOff = state === "unreached" && entering.get(id)?.every((edge) => edges.has(edge.number));
    if (isCutOff || state === "skipped") nodes.add(id);
    // The edges of a for_each or loop settle as each item opens.
    const settled = node ? finishedOf(node) + (node.total === null ? 0 : node.running) : 0;
    const hadNoItems = node?.total === 0 && node.is_total_final;
    for (const edge of leaving.get(id) ?? []) {
      if (edge.counted_as === null) {
        // A failure anywhere in what a catch covers takes this edge, so its source says little about it.
        const target = stateOf(progress.get(edge.target), run);
        if (target === "skipped" || (target === "unreached" && nodes.has(id))) edges.add(edge.number);
        continue;
      }
      const closed = run.closed_edges[edge.counted_as ?? edge.number] ?? 0;
      const isUnusedErrorPort = node?.total != null && edge.source_port === "error" && closed > 0;
      if (nodes.has(id) || hadNoItems || isUnusedErrorPort || (closed > 0 && closed >= settled)) edges.add(edge.number);
    }
  }
  return { edges, nodes };
}
