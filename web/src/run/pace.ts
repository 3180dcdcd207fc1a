// Works out how fast a for_each goes, from successive reports.

import type { NodeProgress, RunReport } from "../api/types";

export type History = { seconds: number; finished: Map<string, number> }[];

const WINDOW_SECONDS = 15;
const LEAST_SECONDS = 0.5;

export const finishedOf = (node: NodeProgress) => node.done + node.failed + node.skipped + node.cancelled;

export function remember(history: History, report: RunReport, seconds: number): History {
  if (report.status !== "running") return [];
  const splits = report.nodes.filter((node) => node.total !== null);
  // One sample from before the window stays, so that slow items have a rate too.
  const first = Math.max(
    history.findLastIndex((sample) => sample.seconds < seconds - WINDOW_SECONDS),
    0,
  );
  return [...history.slice(first), { seconds, finished: new Map(splits.map((node) => [node.node, finishedOf(node)])) }];
}

export function paceOf(history: History, node: NodeProgress) {
  // The first items to finish may have been replayed, or have waited for the run to warm up.
  const first = history.find((sample) => sample.finished.get(node.node));
  const last = history.at(-1);
  if (!first || !last || last.seconds - first.seconds < LEAST_SECONDS || !(node.running || node.waiting)) return null;
  const perSecond = (finishedOf(node) - first.finished.get(node.node)!) / (last.seconds - first.seconds);
  if (perSecond <= 0) return null;
  const total = node.is_total_final ? node.total : node.estimate;
  return { perSecond, secondsLeft: total === null ? null : Math.max(total - finishedOf(node), 0) / perSecond };
}
