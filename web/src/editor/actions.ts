// The editor's commands: each changes the document, and with it the selection.

import type { XYPosition } from "@xyflow/react";
import type { Buffer } from "./Buffer";
import { addNode, duplicate, place, type Positions, remove, rename } from "./model/changes";
import { type Change, freeName, nodesOf } from "./model/document";
import { arrange, CARD, type Drawing, freeSpot, shapeOf } from "./model/drawing";
import type { Schema } from "./model/schema";

interface Scene {
  buffer: Buffer;
  schema: Schema;
  drawing: Drawing;
  positions: Positions;
  selection: string[];
  select: (ids: string[]) => void;
}

export type Actions = ReturnType<typeof actionsFor>;

export function actionsFor({ buffer, schema, drawing, positions, selection, select }: Scene) {
  const ids = [...positions.keys()];
  /** Once one node is placed, all are, or the others would move. */
  const placing = (moved: Positions, change: Change = (document) => document) =>
    buffer.edit((document) => place(new Map([...positions, ...moved]))(change(document)));

  function add(type: string, position: XYPosition) {
    const id = freeName(type, ids);
    placing(new Map([[id, position]]), addNode(id, type));
    select([id]);
    return id;
  }

  return {
    edit: buffer.edit,
    move: (moved: Positions) => placing(moved),
    arrange: () => placing(arrange(shapeOf(drawing))),
    add,
    /** Leaves a row between the two for the branches. */
    addJoin(split: string, type: string) {
      const { x, y } = positions.get(split)!;
      const id = freeName(type, ids);
      const position = freeSpot({ x, y: y + 2 * (CARD.height + CARD.gap + 16) }, positions);
      placing(new Map([[id, position]]), addNode(id, type));
    },
    rename(from: string, to: string) {
      buffer.edit(rename(from, to, schema));
      select([to]);
    },
    remove() {
      if (selection.length) buffer.edit(remove(selection));
      select([]);
    },
    duplicate() {
      const copies = new Map<string, string>();
      const moved: Positions = new Map();
      for (const id of selection.filter((each) => Object.hasOwn(nodesOf(buffer.state.document), each))) {
        copies.set(id, freeName(id, [...ids, ...copies.values()]));
        moved.set(copies.get(id)!, freeSpot(positions.get(id)!, new Map([...positions, ...moved])));
      }
      if (!copies.size) return;
      placing(moved, duplicate(copies, schema));
      select([...copies.values()]);
    },
  };
}
