// Puts a drawing together with what the check and the last run say about it, as the canvas's nodes and edges.

import type { Problem } from "../api/editing";
import type { State } from "../ui/State";
import type { WireEdge } from "./CanvasEdge";
import type { CardNode, Pair } from "./CanvasNode";
import type { Positions } from "./model/changes";
import { CARD, type Drawing } from "./model/drawing";
import { laneFor } from "./model/lanes";

export interface Trial {
  outputs: Map<string, string>;
  states: Map<string, State>;
  errors: Map<string, string>;
}

const PAIR_COLOURS = 5;
const MOST_LANE_CHECKS = 500_000;
const NUMBERED = ["fan_out", "split", "parallel_fork"];
const ABOUT_A_MISSING_NODE = /^(there is no node|a node's id is missing)/;

/** By the id of a node or an edge. */
export function locate(problems: Problem[], { cards, wires }: Drawing) {
  const missing = new Set(cards.filter((card) => card.isMissing).map((card) => card.id));
  const byEntry = Map.groupBy(wires, (wire) => wire.entry);
  const found = new Map<string, Problem[]>();
  for (const problem of problems) {
    const isDangling = ABOUT_A_MISSING_NODE.test(problem.message);
    const inEntry = (byEntry.get(problem.edge ?? -1) ?? []).filter(
      (wire) => !isDangling || missing.has(wire.source) || missing.has(wire.target),
    );
    // A problem is about a whole chain, but its message mostly names the nodes and ports that it means.
    const named = (wire: (typeof wires)[number]) =>
      [wire.source, wire.target, wire.sourcePort, wire.targetPort].filter((name) =>
        problem.message.includes(`'${name}'`),
      ).length;
    const most = Math.max(0, ...inEntry.map(named));
    const ids = inEntry.filter((wire) => named(wire) === most).map((wire) => wire.id);
    for (const id of problem.node ? [problem.node, ...ids] : ids) found.set(id, [...(found.get(id) ?? []), problem]);
  }
  return found;
}

export function nodesFor(
  { cards }: Drawing,
  positions: Positions,
  problems: Map<string, Problem[]>,
  joins: Record<string, string>,
  trial: Trial,
) {
  const pairs = new Map<string, Pair>();
  Object.entries(joins).forEach(([split, join], place) => {
    pairs.set(split, { text: `closed by ${join}`, colour: place % PAIR_COLOURS });
    pairs.set(join, { text: `closes ${split}`, colour: place % PAIR_COLOURS });
  });
  return cards.map((card): CardNode => {
    const { id, width } = card;
    const data = {
      card,
      problems: withoutLines(problems.get(id)),
      pair: pairs.get(id),
      output: trial.outputs.get(id),
      error: trial.errors.get(id),
      state: trial.states.get(id),
    };
    return {
      id,
      type: "card",
      position: positions.get(id)!,
      width,
      height: CARD.height,
      data,
      ariaLabel: `${card.isMissing ? "Missing node" : "Node"} ${id}`,
      draggable: card.isMissing ? false : undefined,
    };
  });
}

export function edgesFor({ cards, wires }: Drawing, positions: Positions, problems: Map<string, Problem[]>) {
  const boxes = new Map(cards.map(({ id, width }) => [id, { ...positions.get(id)!, width, height: CARD.height }]));
  const obstacles = cards.length * wires.length > MOST_LANE_CHECKS ? [] : [...boxes.values()];
  const entering = Map.groupBy(wires, (wire) => wire.target);
  const branches = new Map(cards.filter((card) => NUMBERED.includes(card.type)).map((card) => [card.id, 0]));
  return wires.map(({ id, source, sourcePort, target, targetPort, when, from, to }): WireEdge => {
    const branch = sourcePort === "error" ? undefined : branches.get(source);
    if (branch !== undefined) branches.set(source, branch + 1);
    const text = [branch ?? [], when === undefined ? [] : `if ${String(when)}`].flat().join(" · ");
    const data = {
      text,
      problems: withoutLines(problems.get(id)),
      lane: laneFor(boxes.get(source)!, boxes.get(target)!, obstacles),
      isSoleInput: entering.get(target)!.length === 1,
    };
    const ariaLabel = `Edge ${from} to ${to}`;
    return { id, type: "wire", source, sourceHandle: sourcePort, target, targetHandle: targetPort, data, ariaLabel };
  });
}

/** Or a new line in the text would redraw everything below it. */
const withoutLines = (problems: Problem[] = []) => problems.map((problem) => ({ ...problem, line: null }));
