// An edge on the editor's canvas, labelled with its branch's number, its condition and its problems.

import { BaseEdge, type Edge, EdgeLabelRenderer, type EdgeProps, getBezierPath } from "@xyflow/react";
import { memo } from "react";
import type { Problem } from "../api/editing";
import { curveThrough } from "../graph/RoutedEdge";
import type { Lane } from "./model/lanes";
import { describe, ProblemIcon, severityOf } from "./Problems";

export type WireEdge = Edge<{ text: string; problems: Problem[]; lane?: Lane; isSoleInput: boolean }, "wire">;

const ARROW_LENGTH = 6;
const LABEL_RISE = 28;

/** The edge's path, and where its label goes. */
function trace({ data, ...ends }: EdgeProps<WireEdge>) {
  const { lane, isSoleInput } = data!;
  const { sourceX, sourceY, targetX } = ends;
  const targetY = ends.targetY - ARROW_LENGTH;
  let [path, x, y] = getBezierPath({ ...ends, targetY });
  // While a node is dragged, its lane may no longer lie on the way.
  if (lane && sourceY < lane.top && lane.bottom < targetY) {
    const bends = [lane.top, lane.bottom].map((height) => ({ x: lane.x, y: height }));
    path = curveThrough({ x: sourceX, y: sourceY }, [...bends, { x: targetX, y: targetY }]);
    [x, y] = [lane.x, (lane.top + lane.bottom) / 2];
  }
  // Edges from one port lie close together halfway, and far apart at their ends.
  return isSoleInput ? { path, x: targetX, y: ends.targetY - LABEL_RISE } : { path, x, y };
}

export const CanvasEdge = memo(function CanvasEdge(props: EdgeProps<WireEdge>) {
  const { text, problems } = props.data!;
  const { path, x, y } = trace(props);
  return (
    <g className="edge" data-severity={severityOf(problems)}>
      <BaseEdge path={path} />
      <path className="arrow" d={`M${props.targetX},${props.targetY} l-4,-7 h8z`} />
      {(text || problems.length > 0) && (
        <EdgeLabelRenderer>
          <span
            className="edge-label wire-label"
            data-wire={props.id}
            title={[text, ...problems.map(describe)].join("\n").trim()}
            style={{ transform: `translate(-50%, -50%) translate(${x}px, ${y}px)` }}
          >
            <ProblemIcon problems={problems} />
            {text && <span className="clip">{text}</span>}
          </span>
        </EdgeLabelRenderer>
      )}
    </g>
  );
});
