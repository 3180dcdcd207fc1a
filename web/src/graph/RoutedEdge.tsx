// An edge that follows the route found by the layout, with its port and condition as a label.

import { BaseEdge, type Edge, EdgeLabelRenderer, type EdgeProps, type XYPosition } from "@xyflow/react";
import type { Route } from "./layout";

export type Routed = Edge<{ route: Route; text: string; isDimmed: boolean }, "routed">;

const ARROW = { length: 6, halfWidth: 4 };

export function RoutedEdge({ sourceX, sourceY, targetX, targetY, data }: EdgeProps<Routed>) {
  const { route, text, isDimmed } = data!;
  const end = { x: targetX, y: targetY - ARROW.length };
  const bends = text ? route.bends : route.bends.length > 3 ? route.bends.slice(1, -1) : [];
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

/** Passes every point heading straight down. */
function curveThrough(start: XYPosition, rest: XYPosition[]) {
  let path = `M${start.x},${start.y}`;
  let from = start;
  for (const to of rest) {
    const middle = (from.y + to.y) / 2;
    path += ` C${from.x},${middle} ${to.x},${middle} ${to.x},${to.y}`;
    from = to;
  }
  return path;
}
