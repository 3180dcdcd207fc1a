// Works out what the editor shows from the buffer's state, redoing no more than has changed.

import { useMemo, useState } from "react";
import { actionsFor } from "./actions";
import type { Buffer, BufferState } from "./Buffer";
import { edgesFor, locate, nodesFor, type Trial } from "./elements";
import { arrange, draw, shapeOf, withTheRest, writtenPositions } from "./model/drawing";
import type { Schema } from "./model/schema";

export function useScene(
  buffer: Buffer,
  { drawn: document, problems, joins }: BufferState,
  schema: Schema,
  trial: Trial,
) {
  const drawing = useMemo(() => draw(document), [document]);
  const written = useMemo(() => writtenPositions(document), [document]);
  const shape = useMemo(() => (written.size ? null : shapeOf(drawing)), [written, drawing]);
  const arranged = useMemo(() => (shape ? arrange(shape) : null), [shape]);
  const positions = useMemo(() => arranged ?? withTheRest(written, drawing), [arranged, written, drawing]);

  const [chosen, select] = useState<string[]>([]);
  const selection = useMemo(() => {
    const wires = new Set(drawing.wires.map((wire) => wire.id));
    return chosen.filter((id) => positions.has(id) || wires.has(id));
  }, [chosen, drawing, positions]);

  const located = useMemo(() => locate(problems, drawing), [problems, drawing]);
  const otherProblems = useMemo(() => problems.filter(({ node, edge }) => node === null && edge === null), [problems]);
  const nodes = useMemo(
    () => nodesFor(drawing, positions, located, joins, trial),
    [drawing, positions, located, joins, trial],
  );
  const edges = useMemo(() => edgesFor(drawing, positions, located), [drawing, positions, located]);
  const actions = useMemo(
    () => actionsFor({ buffer, schema, drawing, positions, selection, select }),
    [buffer, schema, drawing, positions, selection],
  );
  return { drawing, positions, selection, select, located, otherProblems, nodes, edges, actions };
}
