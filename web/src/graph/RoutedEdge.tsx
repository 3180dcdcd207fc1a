// An edge that follows the route found by the layout, with its port and condition as a label.

import { BaseEdge, type Edge, EdgeLabelRenderer, type EdgeProps, type XYPosition } from "@xyflow/react";
import type { Route } from "./layout";

export type Routed = Edge<{ route: Route; text: string; isDimmed: boolean }, "routed">;

const EASE = 18;
const ARROW = { length: 6, halfWidth: 4 };

export function RoutedEdge({ sourceX, sourceY, targetX, targetY, data }: EdgeProps<Routed>) {
  const { route, text, isDimmed } = data!;
  const end = { x: targetX, y: targetY - ARROW.length };
  const bends = text && route.bends.length === 1 ? route.bends : eased(route.bends);
  return (
    <g className="edge" data-dimmed={isDimmed}>
      <BaseEdge path={curveThrough({ x: sourceX, y: sourceY }, [...bends, end])} interactionWidth={0} />
      <path
        className="arrow"
        d={`M${targetX},${targetY} l${-ARROW.halfWidth},${-ARROW.length} h${2 * ARROW.halfWidth}z`}
      />
      {text && (
        <EdgeLabelRenderer>
          <span
            className="edge-label clip"
            data-dimmed={isDimmed}
            title={text}
            style={{ transform: `translate(-50%, -50%) translate(${route.label.x}px, ${route.label.y}px)` }}
          >
            {text}
          </span>
        </EdgeLabelRenderer>
      )}
    </g>
  );
}

/** The first and last bends lie halfway between two ranks. Moving them inwards gives the curve the whole gap. */
function eased(bends: XYPosition[]) {
  if (bends.length === 1) return [];
  if (bends.length === 2) return bends;
  return bends.map(({ x, y }, place) => {
    if (place === 0) return { x, y: Math.min(y + EASE, bends[1]!.y) };
    return { x, y: place === bends.length - 1 ? Math.max(y - EASE, bends[place - 1]!.y) : y };
  });
}

/** Passes every point heading straight down. */
export function curveThrough(start: XYPosition, rest: XYPosition[]) {
  let path = `M${start.x},${start.y}`;
  let from = start;
  for (const to of rest) {
    const middle = (from.y + to.y) / 2;
    path += ` C${from.x},${middle} ${to.x},${middle} ${to.x},${to.y}`;
    from = to;
  }
  return path;
}
