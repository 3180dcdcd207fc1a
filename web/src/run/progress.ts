// Reads the state of nodes and edges from a run's counts.

import type { Graph, NodeProgress, RunReport, TimedAttempt } from "../api/types";
import { hasItems } from "../graph/nodeKinds";
import { count, counted } from "../ui/format";
import type { State } from "../ui/State";
import { finishedOf } from "./pace";

/** The counts of the step that fetches a for_each's pages, if it has one. */
export const pagesOf = (node: NodeProgress, run: RunReport) =>
  hasItems(node.type) ? run.nodes.find((each) => each.node === `${node.node}/pages`) : undefined;

export const isLive = ({ status }: RunReport) => status === "running" || status === "waiting";

export const isUndone = ({ status, error }: RunReport) => status === "cancelled" && error?.type === "Undone";

/** Only what ran in this try, and still stands, has the look of a success. */
export function stateOfStep(step: Pick<TimedAttempt, "status" | "attempt" | "is_reused" | "is_undone">): State {
  if (step.status !== "succeeded") return step.status;
  if (step.is_undone) return "undone";
  if (step.is_reused) return "reused";
  return step.attempt === 0 ? "cached" : "succeeded";
}

/** How many failures arose inside a sub-workflow, whether or not they made it fail. */
export const failuresInside = ({ node, type }: NodeProgress, { causes }: RunReport) =>
  type === "workflow"
    ? causes.reduce((sum, cause) => sum + (cause.node.startsWith(`${node}/`) ? cause.count : 0), 0)
    : 0;

/** The counts that are not zero. Each of a node's executions or items is in one. */
export function countsOf(node: NodeProgress, run: RunReport) {
  const undone = run.nodes.find((each) => each.node === `${node.node}/undo` && node.type !== "workflow")?.done ?? 0;
  const open = node.running + node.waiting - node.unopened;
  const running = run.status === "running" ? node.running - node.asking : 0;
  const counts = [
    { state: "done", number: node.done - undone },
    { state: "undone", number: Math.min(undone, node.done) },
    { state: "failed", number: node.failed },
    { state: "skipped", number: node.skipped },
    { state: "cancelled", number: node.cancelled },
    { state: "running", number: running },
    { state: isLive(run) ? "waiting" : "unfinished", number: open - running },
    { state: "queued", number: node.unopened },
  ] as const;
  return counts.filter(({ number }) => number > 0);
}

/** A node may be named like a member that every object has. */
export const hitsOf = (node: string, { cache_hits }: RunReport) =>
  Object.hasOwn(cache_hits, node) ? cache_hits[node]! : 0;

/** Whether a step, a budget or a request to undo has stopped the run, which is then no failure. */
export const isHalted = ({ status, error }: RunReport) =>
  status === "cancelled" && ["Stop", "BudgetSpent", "Undone"].includes(error?.type ?? "");

/** The pool whose budget has stopped the run. Only the error's message names it. */
export function spentPool({ error, spending }: RunReport) {
  if (error?.type !== "BudgetSpent") return undefined;
  return spending.find(({ pool }) => error.message.startsWith(`pool '${pool}' `));
}

export function stateOf(node: NodeProgress | undefined, run: RunReport): State {
  if (!node) return "unreached";
  if (node.running || node.waiting) {
    if (!isLive(run)) return "unfinished";
    return node.running > node.asking && run.status === "running" ? "running" : "waiting";
  }
  // The counts are those of the items, which may all be done while a page is on its way, or after one has failed.
  const pages = pagesOf(node, run);
  if (pages && (pages.running || pages.waiting)) return stateOf(pages, run);
  if (node.failed || pages?.failed) return "failed";
  if (hasItems(node.type) && run.causes.some((cause) => cause.node === node.node)) return "failed";
  const states = countsOf(node, run).map(({ state }) => state);
  if (states.includes("undone") && !states.includes("done")) return "undone";
  if (node.is_partial && (node.done || node.total !== null)) {
    if (!isLive(run) && run.status !== "succeeded") return "unfinished";
    if (node.cancelled && node.total !== null) return "cancelled";
    if (node.has_more) return run.status === "running" ? "running" : isLive(run) ? "waiting" : "cancelled";
  }
  if (node.done || node.total !== null) return "done";
  if (node.cancelled) return "cancelled";
  return node.skipped ? "skipped" : "unreached";
}

/** Says how far the items of a for_each or loop have got, without passing those seen so far off as all. */
export function extentOf(node: NodeProgress, run: RunReport) {
  if (node.total === null) return "No items opened";
  const ended = count(finishedOf(node) - node.cancelled);
  if (node.estimate !== null) return `${ended} of about ${count(node.estimate)}`;
  if (node.has_more && !isLive(run)) return `${ended} ended, and more may be left`;
  const isGrowing = node.has_more || (!node.is_total_final && node.running + node.waiting > 0);
  return `${ended} of ${counted(node.total, "item")}${isGrowing ? " so far" : ""}`;
}

/** The time driven is recorded only when something happens, so for a running run the time since then is added. */
export const secondsDriven = (run: RunReport, now: number) =>
  run.driven_seconds + (run.status === "running" ? Math.max(now - Date.parse(run.updated) / 1000, 0) : 0);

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
