// An edge on the editor's canvas, labelled with its branch's number, its condition and its problems.

import { BaseEdge, type Edge, EdgeLabelRenderer, type EdgeProps, getBezierPath } from "@xyflow/react";
import { memo } from "react";
import type { Problem } from "../api/editing";
import { describe, ProblemIcon, severityOf } from "./Problems";

export type WireEdge = Edge<{ text: string; problems: Problem[] }, "wire">;

export const CanvasEdge = memo(function CanvasEdge(props: EdgeProps<WireEdge>) {
  const { text, problems } = props.data!;
  const [path, x, y] = getBezierPath({ ...props, targetY: props.targetY - 6 });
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
