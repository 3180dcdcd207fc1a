// Lists every type of node, to be dragged onto the canvas or clicked.

import { memo, useState } from "react";
import { lookOf } from "../graph/nodeKinds";
import type { Schema } from "./model/schema";

export const DRAGGED_TYPE = "application/x-fanfold-node";

const GROUPS = { step: "Steps", split: "Splits", join: "Joins", node: "Data and control" };

export const Palette = memo(function Palette({ schema, onAdd }: { schema: Schema; onAdd: (type: string) => void }) {
  const [search, setSearch] = useState("");
  const types = Object.entries(schema.$defs ?? {}).filter(([type, { description }]) =>
    `${type} ${description}`.toLowerCase().includes(search.trim().toLowerCase()),
  );
  const groups = Map.groupBy(types, ([, definition]) => GROUPS[definition["x-role"] ?? "node"]);
  return (
    <section className="palette" aria-label="Palette">
      <input
        type="search"
        aria-label="Find a node type"
        placeholder="Find a node type"
        onChange={(event) => setSearch(event.target.value)}
      />
      {!types.length && <p className="empty">No type matches.</p>}
      {Object.values(GROUPS)
        .filter((group) => groups.has(group))
        .map((group) => (
          <div key={group}>
            <h3>{group}</h3>
            {groups.get(group)!.map(([type, { description }]) => {
              const { Icon } = lookOf(type);
              return (
                <button
                  key={type}
                  aria-label={`Add ${type}`}
                  draggable
                  onDragStart={(event) => event.dataTransfer.setData(DRAGGED_TYPE, type)}
                  onClick={() => onAdd(type)}
                >
                  <Icon />
                  <strong>{type}</strong>
                  <small>{description}</small>
                </button>
              );
            })}
          </div>
        ))}
    </section>
  );
});
