// What can be done to a document's nodes, pools and credentials.

import type { XYPosition } from "@xyflow/react";
import type { Json } from "../../api/types";
import { asList, asMapping, type Change, isMapping, keyOf, type Mapping, nodesOf, renameKey } from "./document";
import { type Heading, type Owner, snakeCase, typeOf, withKey } from "./document";
import { nodeOf, portOf, replaceWires, respellEnds, wiresOf, withEdges } from "./edges";
import { namedPorts } from "./ports";
import { type Follow, memberRenamer } from "./references";
import { joinsFedBy, nodeRenamer } from "./results";
import { formOf, isExpression, isGroup, partOf, type Schema, schemaOfType } from "./schema";

export type Positions = Map<string, XYPosition>;

export function place(positions: Positions): Change {
  return (document) => {
    const layout = new Map(Object.entries(asMapping(document.layout)));
    for (const [id, position] of positions) {
      const [x, y] = [Math.round(position.x), Math.round(position.y)];
      const before = layout.get(id);
      if (Object.hasOwn(nodesOf(document), id)) layout.set(id, isMapping(before) ? { ...before, x, y } : [x, y]);
    }
    return layout.size ? { ...document, layout: Object.fromEntries(layout) } : document;
  };
}

export function addNode(id: string, type: string): Change {
  return (document) => ({ ...document, nodes: { ...nodesOf(document), [id]: { type } } });
}

/** Removes nodes, with their edges, and edges. */
export function remove(ids: string[]): Change {
  const doomed = new Set(ids);
  const without = (mapping: Json | undefined) =>
    Object.fromEntries(Object.entries(asMapping(mapping)).filter(([id]) => !doomed.has(id)));
  return (document) => {
    const rest = replaceWires(document, (wire) =>
      [wire.id, wire.source, wire.target].some((id) => doomed.has(id)) ? null : wire,
    );
    const layout = without(rest.layout);
    return withKey({ ...rest, nodes: without(rest.nodes) }, "layout", Object.keys(layout).length ? layout : undefined);
  };
}

function withSetting(settings: Mapping, [name, ...rest]: string[], value: Json | undefined): Mapping {
  const key = keyOf(settings, name!);
  return withKey(settings, key, rest.length ? withSetting(asMapping(settings[key]), rest, value) : value);
}

/** `path` leads through the settings that hold this one. Edges follow a port that is renamed. */
export function setSetting(heading: Owner, id: string, path: string[], value: Json | undefined): Change {
  return (document) => {
    if (heading === "workflow") return withSetting(document, path, value);
    const entries = asMapping(document[heading]);
    if (!Object.hasOwn(entries, id)) return document;
    const before = asMapping(entries[id]);
    const after = withSetting(before, path, value);
    const changed = { ...document, [heading]: { ...entries, [id]: after } };
    if (heading !== "nodes") return changed;
    const lost = namedPorts(before).filter((port) => !namedPorts(after).includes(port));
    const gained = namedPorts(after).filter((port) => !namedPorts(before).includes(port));
    if (lost.length !== 1 || gained.length !== 1) return changed;
    const isLost = (end: string) => nodeOf(end) === id && snakeCase(portOf(end) ?? "") === snakeCase(lost[0]!);
    return respellEnds(changed, (end) => (isLost(end) ? `${id}.${gained[0]}` : end));
  };
}

export function rename(from: string, to: string, schema: Schema): Change {
  return (document) => {
    const nodes = nodesOf(document);
    const followAt = nodeRenamer(document, from, to, joinsFedBy(document, from));
    const sources = new Map(wiresOf(document).map((wire) => [wire.entry, wire.source]));
    const followed = Object.entries(nodes).map(([id, node]) => [id, followInNode(node, followAt(id), schema)]);
    const renamed = respellEnds(document, (end) => (nodeOf(end) === from ? to + end.slice(from.length) : end));
    const edges = asList(renamed.edges).map((entry, place) =>
      isMapping(entry) && entry.when ? { ...entry, when: followAt(sources.get(place) ?? "")(entry.when, true) } : entry,
    );
    return {
      ...renamed,
      nodes: renameKey(Object.fromEntries(followed), from, to),
      ...(edges.length > 0 && { edges }),
      ...(isMapping(document.layout) && { layout: renameKey(document.layout, from, to) }),
    };
  };
}

/** Undefined removes the entry, and with the last one its heading. */
export function setEntry(heading: Heading, name: string, value: Json | undefined): Change {
  return (document) => {
    const entries = withKey(asMapping(document[heading]), name, value);
    return withKey(document, heading, Object.keys(entries).length ? entries : undefined);
  };
}

/** The steps that read the credential, or draw on the pool, follow it. */
export function renameEntry(heading: Exclude<Heading, "nodes">, from: string, to: string, schema: Schema): Change {
  const follow = memberRenamer(from, to, (owner) => owner.join() === "$credential");
  const followIn = (node: Json) =>
    heading === "pools" ? followPool(node, from, to, schema) : followInNode(node, follow, schema);
  return (document) => {
    const changed = { ...document, [heading]: renameKey(asMapping(document[heading]), from, to) };
    if (heading === "inputs") return changed;
    const onFailure = keyOf(changed, "on_failure");
    if (changed[onFailure]) changed[onFailure] = followIn(changed[onFailure]);
    for (const holder of ["nodes", "credentials"]) {
      const nodes = changed[holder];
      if (isMapping(nodes))
        changed[holder] = Object.fromEntries(Object.entries(nodes).map(([id, node]) => [id, followIn(node)]));
    }
    return changed;
  };
}

function followPool(
  node: Json,
  from: string,
  to: string,
  schema: Schema,
  form = schemaOfType(schema, typeOf(node)),
): Json {
  if (!isMapping(node)) return node;
  const settings = Object.entries(node).map(([key, value]) => {
    const setting = form.properties?.[snakeCase(key)] ?? {};
    if (isGroup(setting)) return [key, followPool(value, from, to, schema, formOf(schema, setting, value))];
    if (key === "pools" && isMapping(value)) return [key, renameKey(value, from, to)];
    return [key, key === "pool" && value === from ? to : value];
  });
  return Object.fromEntries(settings);
}

function followInNode(node: Json, follow: Follow, schema: Schema, form = schemaOfType(schema, typeOf(node))): Json {
  if (!isMapping(node)) return node;
  const settings = Object.entries(node).map(([key, value]) => {
    const setting = form.properties?.[snakeCase(key)] ?? {};
    if (isGroup(setting) && isMapping(value))
      return [key, followInNode(value, follow, schema, formOf(schema, setting, value))];
    return [key, key === "description" ? value : follow(value, isExpression(setting), isExpression(partOf(setting)))];
  });
  return Object.fromEntries(settings);
}

/** Copies nodes under new ids, with the edges among them. The copies read one another. */
export function duplicate(copies: Map<string, string>, schema: Schema): Change {
  const copyEnd = (end: string) => copies.get(nodeOf(end)) + end.slice(nodeOf(end).length);
  return (document) => {
    const nodes = nodesOf(document);
    const follows = [...copies].map(([from, to]) =>
      nodeRenamer(
        document,
        from,
        to,
        joinsFedBy(document, from).filter((join) => copies.has(join)),
      ),
    );
    const added = [...copies].map(([from, to]) => [
      to,
      follows.reduce((node, followAt) => followInNode(node, followAt(from), schema), nodes[from] ?? null),
    ]);
    const edges = wiresOf(document)
      .filter((wire) => copies.has(wire.source) && copies.has(wire.target))
      .map(({ from, to, when, source }) => ({
        from: copyEnd(from),
        to: copyEnd(to),
        when: when && follows.reduce<Json>((text, followAt) => followAt(source)(text, true), when),
      }));
    return withEdges({ ...document, nodes: { ...nodes, ...Object.fromEntries(added) } }, edges);
  };
}
