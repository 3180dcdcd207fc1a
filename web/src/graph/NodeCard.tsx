// The shape of a node on a canvas. What it holds, and its ports, are up to the view.

import type { ReactNode } from "react";
import { lookOf } from "./nodeKinds";

interface Props {
  type: string;
  title: ReactNode;
  /** Stands at the end of the heading. */
  mark?: ReactNode;
  state?: string;
  isSelected: boolean;
  children: ReactNode;
}

export function NodeCard({ type, title, mark, state, isSelected, children }: Props) {
  const { Icon } = lookOf(type);
  return (
    <div className="node-card" data-state={state} data-selected={isSelected}>
      <div className="node-heading">
        <Icon />
        <strong className="clip">{title}</strong>
        <span className="node-type">{type}</span>
        {mark}
      </div>
      {children}
    </div>
  );
}
