// The canvas on which nodes are placed and wired.

import { Background, Controls, type OnConnectEnd, ReactFlow, useReactFlow, type XYPosition } from "@xyflow/react";
import { type Dispatch, type KeyboardEvent, memo, type SetStateAction, useState } from "react";
import type { Actions } from "./actions";
import { CanvasEdge, type WireEdge } from "./CanvasEdge";
import { CanvasNode, type CardNode } from "./CanvasNode";
import { isSame } from "./model/document";
import { CARD } from "./model/drawing";
import { connect } from "./model/edges";
import { DRAGGED_TYPE } from "./Palette";
import { useLatest } from "./useLatest";

interface Props {
  nodes: CardNode[];
  edges: WireEdge[];
  selection: string[];
  onSelect: Dispatch<SetStateAction<string[]>>;
  /** A node was clicked. */
  onShow: (id: string) => void;
  onAdd: (type: string, position: XYPosition) => void;
  actions: Actions;
  isReadOnly: boolean;
}

export const FIT = { padding: "40px", maxZoom: 1 } as const;
const NODE_TYPES = { card: CanvasNode };
const EDGE_TYPES = { wire: CanvasEdge };
const LEGIBLE_ZOOM = 0.3;
const GRID: [number, number] = [8, 8];
const ADD_TO_SELECTION = ["Control", "Meta"];

export const Canvas = memo(function Canvas(props: Props) {
  const { selection, onSelect, onShow, onAdd, actions, isReadOnly } = props;
  const flow = useReactFlow();
  const [nodes, setNodes] = useElements(props.nodes, selection);
  const [edges] = useElements(props.edges, selection);
  const [isFar, setFar] = useState(false);
  // Fitting waits for the first nodes, and would move the one that has just been dropped.
  const [startsWithNodes] = useState(nodes.length > 0);

  function follow(changes: Iterable<{ type: string; id?: string; selected?: boolean }>) {
    const picks = new Map(
      [...changes].flatMap(({ type, id, selected }) => (type === "select" ? [[id!, selected]] : [])),
    );
    if (picks.size)
      onSelect((before) => [...new Set([...before, ...picks.keys()])].filter((id) => picks.get(id) ?? true));
  }

  /** A wire may be let go anywhere on a node. */
  const dropWire: OnConnectEnd = (event, { isValid, fromHandle }) => {
    const { clientX, clientY } = "changedTouches" in event ? event.changedTouches[0]! : event;
    const target = document.elementFromPoint(clientX, clientY)?.closest<HTMLElement>(".react-flow__node")?.dataset.id;
    if (!isValid && target && fromHandle?.type === "source" && target !== fromHandle.nodeId)
      actions.edit(connect(fromHandle.nodeId, fromHandle.id!, target, "arrive"));
  };

  function onKeyDown(event: KeyboardEvent) {
    if (isReadOnly) return;
    if (event.key === "Delete" || event.key === "Backspace") actions.remove();
    if (event.key === "d" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      actions.duplicate();
    }
  }

  const keepPositions = useLatest(() => {
    const before = new Map(props.nodes.map((node) => [node.id, node.position]));
    const moved = flow.getNodes().filter((node) => !isSame(node.position, before.get(node.id)));
    if (moved.length) actions.move(new Map(moved.map((node) => [node.id, node.position])));
  });

  return (
    <ReactFlow
      aria-label="Canvas"
      tabIndex={-1}
      data-far={isFar}
      onViewportChange={({ zoom }) => setFar(zoom < LEGIBLE_ZOOM)}
      nodes={nodes}
      edges={edges}
      nodeTypes={NODE_TYPES}
      edgeTypes={EDGE_TYPES}
      onNodesChange={(changes) => {
        setNodes((before) => changes.applyTo(before));
        follow(changes);
      }}
      onEdgesChange={follow}
      onNodeDragStop={keepPositions}
      onKeyDown={onKeyDown}
      onKeyUp={(event) => event.key.startsWith("Arrow") && keepPositions()}
      onClick={(event) => {
        const node = (event.target as Element).closest<HTMLElement>(".react-flow__node")?.dataset.id;
        if (node) onShow(node);
        const wire = (event.target as Element).closest<HTMLElement>("[data-wire]")?.dataset.wire;
        if (wire) onSelect([wire]);
      }}
      onConnect={({ source, sourceHandle, target, targetHandle }) =>
        source !== target && actions.edit(connect(source, sourceHandle!, target, targetHandle!))
      }
      onConnectEnd={dropWire}
      onDragOver={(event) => event.dataTransfer.types.includes(DRAGGED_TYPE) && event.preventDefault()}
      onDrop={(event) => {
        event.preventDefault();
        event.currentTarget.focus();
        const { x, y } = flow.screenToFlowPosition({ x: event.clientX, y: event.clientY });
        onAdd(event.dataTransfer.getData(DRAGGED_TYPE), { x: x - CARD.width / 2, y: y - 24 });
      }}
      nodesDraggable={!isReadOnly}
      nodesConnectable={!isReadOnly}
      deleteKeyCode={null}
      panActivationKeyCode={null}
      multiSelectionKeyCode={ADD_TO_SELECTION}
      elevateNodesOnSelect={false}
      elevateEdgesOnSelect={false}
      snapToGrid
      snapGrid={GRID}
      minZoom={0.05}
      fitView={startsWithNodes}
      fitViewOptions={FIT}
    >
      <Background gap={24} />
      <Controls showInteractive={false} fitViewOptions={FIT} />
    </ReactFlow>
  );
});

/** Follows `wanted`. An element that has not changed stays the same object, so that it is not drawn or measured again. */
function useElements<Element extends CardNode | WireEdge>(wanted: Element[], selection: string[]) {
  const merge = (shown: Element[]) => {
    const before = new Map(shown.map((element) => [element.id, element]));
    const chosen = new Set(selection);
    return wanted.map((element) => {
      const old = before.get(element.id);
      const data = old && isSame(old.data, element.data) ? old.data : element.data;
      const merged = { ...old, ...element, data, selected: chosen.has(element.id) };
      if (old && "dragging" in old && old.dragging) Object.assign(merged, { position: old.position });
      return old && isSame(old, merged) ? old : merged;
    });
  };
  const [elements, setElements] = useState(() => merge([]));
  const [basis, setBasis] = useState({ wanted, selection });
  if (basis.wanted !== wanted || basis.selection !== selection) {
    setBasis({ wanted, selection });
    setElements(merge);
  }
  return [elements, setElements] as const;
}
