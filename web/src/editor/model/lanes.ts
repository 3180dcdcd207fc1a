// Leads a long edge past the nodes that stand in its way.

import type { Rect } from "@xyflow/react";

/** A stretch on which an edge runs straight down. */
export interface Lane {
  x: number;
  top: number;
  bottom: number;
}

const CLEARANCE = 14;

export function laneFor(source: Rect, target: Rect, cards: Rect[]): Lane | undefined {
  const [from, to] = [source.x + source.width / 2, target.x + target.width / 2];
  const between = cards.filter(({ y, height }) => y > source.y + source.height && y + height < target.y);
  const blocks = (left: number, right: number) =>
    between.some(({ x, width }) => x - CLEARANCE < right && left < x + width + CLEARANCE);
  // A port may be anywhere along the source's lower side.
  if (!blocks(Math.min(source.x + source.width / 4, to), Math.max(source.x + source.width, to))) return undefined;
  const sides = new Set([to, from, ...between.flatMap(({ x, width }) => [x - CLEARANCE, x + width + CLEARANCE])]);
  const detour = (x: number) => Math.abs(x - from) + Math.abs(x - to);
  return {
    x: [...sides].toSorted((one, other) => detour(one) - detour(other)).find((x) => !blocks(x, x))!,
    top: Math.min(...between.map(({ y }) => y)),
    bottom: Math.max(...between.map(({ y, height }) => y + height)),
  };
}
