// Turns a document into what the canvas draws: cards with ports, the wires between them, and where they stand.

import type { WorkflowDocument } from "../../api/editing";
import type { GraphEdge, GraphNode, Json } from "../../api/types";
import { isQuickToLayOut, layOut } from "../../graph/layout";
import type { Positions } from "./changes";
import { asMapping, nodesOf, typeOf } from "./document";
import { type Wire, wiresOf } from "./edges";
import { inputPorts, outputPorts } from "./ports";

export interface Card {
  id: string;
  type: string;
  summary: string;
  inputs: string[];
  outputs: string[];
  width: number;
  /** An edge names it, but there is no such node. It is drawn so that the edge can show its problem. */
  isMissing: boolean;
}

export interface Drawing {
  cards: Card[];
  wires: Wire[];
}

export const CARD = { width: 224, height: 88, gap: 48 };
const PORT = { characterWidth: 6.2, padding: 14, margins: 88 };

export function draw(document: WorkflowDocument): Drawing {
  const nodes = nodesOf(document);
  const wires = wiresOf(document).filter((wire) => wire.source && wire.target);
  const ids = new Set([...Object.keys(nodes), ...wires.flatMap((wire) => [wire.source, wire.target])]);
  const leaving = Map.groupBy(wires, (wire) => wire.source);
  const entering = Map.groupBy(wires, (wire) => wire.target);
  const cards = [...ids].map((id) => {
    const isMissing = !Object.hasOwn(nodes, id);
    const node = isMissing ? { description: "There is no such node." } : nodes[id]!;
    // A port that an edge names by mistake is drawn too, so that the edge can show its problem.
    const outputs = [...new Set([...outputPorts(node), ...(leaving.get(id) ?? []).map((wire) => wire.sourcePort)])];
    const inputs = [...new Set([...inputPorts(node), ...(entering.get(id) ?? []).map((wire) => wire.targetPort)])];
    const labels = outputs.filter((port) => port !== "error");
    const needed = labels.join("").length * PORT.characterWidth + labels.length * PORT.padding + PORT.margins;
    const width = Math.max(CARD.width, Math.ceil(needed));
    return { id, type: typeOf(node), summary: summarize(node), inputs, outputs, width, isMissing };
  });
  return { cards, wires };
}

function summarize(node: Json) {
  const { type: _type, description, ...settings } = asMapping(node);
  const show = (value: Json) => (typeof value === "string" ? value : JSON.stringify(value));
  const parts = Object.entries(settings).map(([name, value]) => `${name}: ${show(value)}`);
  return (description ? show(description) : parts.join(", ")).slice(0, 200);
}

/** All that automatic layout depends on, as text, so that it is done again only when this changes. */
export const shapeOf = ({ cards, wires }: Drawing) =>
  JSON.stringify([cards.map(({ id, width }) => [id, width]), wires.map(({ source, target }) => [source, target])]);

export function arrange(shape: string): Positions {
  const [sizes, pairs]: [[string, number][], [string, string][]] = JSON.parse(shape);
  const widths = new Map(sizes);
  const ranks = rank([...widths.keys()], pairs);
  const blank = { type: "", description: null, settings: {}, group: null, partner: null };
  const nodes = [...ranks.keys()].map((id): GraphNode => ({ id, ...blank }));
  const edges = pairs
    .filter(([source, target]) => source !== target)
    .map(([source, target], number): GraphEdge => {
      return { number, source, target, source_port: "main", target_port: "arrive", when: null };
    });
  if (nodes.length && isQuickToLayOut({ nodes, edges })) {
    const size = ({ id }: GraphNode) => ({ width: widths.get(id)!, height: CARD.height + CARD.gap - 16 });
    return new Map([...layOut({ nodes, edges }, size).nodes].map(([id, { x, y }]) => [id, { x, y }]));
  }
  const rowEnds = new Map<number, number>();
  return new Map(
    [...ranks].map(([id, row]) => {
      const x = rowEnds.get(row) ?? 0;
      rowEnds.set(row, x + widths.get(id)! + CARD.gap);
      return [id, { x, y: row * (CARD.height + CARD.gap) }];
    }),
  );
}

/** Each node's row, with sources before their targets. Nodes in a cycle come last. */
function rank(ids: string[], pairs: [string, string][]) {
  const leaving = Map.groupBy(pairs, ([source]) => source);
  const awaited = new Map([...Map.groupBy(pairs, ([, target]) => target)].map(([id, all]) => [id, all.length]));
  const ranks = new Map(ids.filter((id) => !awaited.has(id)).map((id) => [id, 0]));
  for (const [id, row] of ranks) {
    for (const [, target] of leaving.get(id) ?? []) {
      awaited.set(target, awaited.get(target)! - 1);
      if (!awaited.get(target)) ranks.set(target, row + 1);
    }
  }
  let row = Math.max(0, ...ranks.values());
  for (const id of ids) if (!ranks.has(id)) ranks.set(id, ++row);
  return ranks;
}

/** The positions that the file gives, as `[x, y]` or `{x, y}`. */
export function writtenPositions(document: WorkflowDocument): Positions {
  const positions: Positions = new Map();
  for (const [id, written] of Object.entries(asMapping(document.layout))) {
    const [x, y] = Array.isArray(written) ? written : [asMapping(written).x, asMapping(written).y];
    if (typeof x === "number" && typeof y === "number" && Object.hasOwn(nodesOf(document), id))
      positions.set(id, { x, y });
  }
  return positions;
}

/** Puts each node that has no position under the node before it, or else under all the others. */
export function withTheRest(given: Positions, { cards, wires }: Drawing): Positions {
  const positions = new Map(given);
  for (const { id } of cards.filter((card) => !given.has(card.id))) {
    const before = wires.find((wire) => wire.target === id && positions.has(wire.source));
    const above = before
      ? positions.get(before.source)!
      : [...positions.values()].reduce((a, b) => (b.y > a.y ? b : a));
    positions.set(id, freeSpot({ x: above.x, y: above.y + CARD.height + CARD.gap }, positions));
  }
  return positions;
}

export function freeSpot({ x, y }: { x: number; y: number }, positions: Positions) {
  const inRow = [...positions.values()].filter((other) => Math.abs(other.y - y) < CARD.height);
  while (inRow.some((other) => Math.abs(other.x - x) < CARD.width)) x += CARD.width + CARD.gap;
  return { x, y };
}
