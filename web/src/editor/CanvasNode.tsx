// A node on the editor's canvas: its ports, its problems, its partner, and its output in the last run.

import { Handle, type Node, type NodeProps, Position, useUpdateNodeInternals } from "@xyflow/react";
import { memo, useEffect, useRef } from "react";
import type { Problem } from "../api/editing";
import { NodeCard } from "../graph/NodeCard";
import { type State, StateIcon } from "../ui/State";
import type { Card } from "./model/drawing";
import { describe, ProblemIcon, severityOf } from "./Problems";

export interface Pair {
  text: string;
  /** A split and its join have the same. */
  colour: number;
}

export type CardNode = Node<
  { card: Card; problems: Problem[]; pair?: Pair; output?: string; error?: string; state?: State },
  "card"
>;

export const CanvasNode = memo(
  function CanvasNode({ id, data, selected, isConnectable }: NodeProps<CardNode>) {
    const { card, problems, pair, output, error, state } = data;
    useMeasuredPorts(id, [...card.inputs, ...card.outputs].join());
    const port = (name: string, side: "source" | "target", isNamed: boolean) => (
      <span key={name} className="port" data-port={name}>
        {isNamed && <span className="port-name">{name}</span>}
        <Handle
          id={name}
          type={side}
          position={side === "source" ? Position.Bottom : Position.Top}
          isConnectable={isConnectable}
        />
      </span>
    );
    const mark = problems.length ? <ProblemIcon problems={problems} /> : state && <StateIcon state={state} isAlone />;
    let line = { kind: "summary", text: card.summary };
    if (problems.length) line = { kind: "problem", text: problems.map(describe).join("\n") };
    if (error && !problems.length) line = { kind: "failure", text: error };
    if (output !== undefined && severityOf(problems) !== "error") line = { kind: "output", text: output };
    return (
      <div
        className="canvas-node"
        data-severity={severityOf(problems)}
        data-pair={pair?.colour}
        data-missing={card.isMissing}
      >
        <NodeCard type={card.type} title={id} mark={mark} state={state} isSelected={Boolean(selected)}>
          <div className="node-line" data-kind={line.kind} title={line.text}>
            {line.text}
          </div>
        </NodeCard>
        {pair && (
          <span className="pair clip" title={pair.text}>
            {pair.text}
          </span>
        )}
        <div className="ports inputs">{card.inputs.map((name) => port(name, "target", card.inputs.length > 1))}</div>
        <div className="ports outputs">{card.outputs.map((name) => port(name, "source", name !== "main"))}</div>
      </div>
    );
  },
  (before, after) =>
    before.data === after.data && before.selected === after.selected && before.isConnectable === after.isConnectable,
);

/** The canvas finds a node's ports when it first appears, and must be told when they change. */
function useMeasuredPorts(id: string, ports: string) {
  const measure = useUpdateNodeInternals();
  const measured = useRef(ports);
  useEffect(() => {
    if (measured.current !== ports) measure(id);
    measured.current = ports;
  }, [id, ports, measure]);
}
