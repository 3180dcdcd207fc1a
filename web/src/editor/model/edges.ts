// Expands the entries of `edges` into single edges, and rewrites only the entries that a change touches.

import type { WorkflowDocument } from "../../api/editing";
import type { Json } from "../../api/types";
import { asList, asMapping, type Change, isMapping, isSame, nodesOf, typeOf, withKey } from "./document";
import { inputPorts, outputPort } from "./ports";

/** An edge as the file spells it: each end is `node` or `node.port`. */
export interface Written {
  from: string;
  to: string;
  when?: Json;
}

export interface Wire extends Written {
  /** Stays the same when other edges, or this one's condition, change. */
  id: string;
  /** Its entry's index in `edges`. */
  entry: number;
  source: string;
  sourcePort: string;
  target: string;
  targetPort: string;
}

/** Each of `from` to each of `to`. */
interface Bundle {
  from: string[];
  to: string[];
  when?: Json;
}

export const nodeOf = (end: string) => end.split(".")[0]!;
export const portOf = (end: string) => /\.(.*)/s.exec(end)?.[1];

export function wiresOf(document: WorkflowDocument): Wire[] {
  const nodes = nodesOf(document);
  const counts = new Map<string, number>();
  return asList(document.edges).flatMap((written, entry) =>
    bundlesOf(written, nodes).flatMap(({ from: sources, to: targets, when }) =>
      sources.flatMap((from) =>
        targets.map((to) => {
          const [source, target] = [nodeOf(from), nodeOf(to)];
          const sourcePort = outputPort(nodes[source], portOf(from));
          const targetPort = portOf(to)?.toLowerCase() ?? "arrive";
          const ends = `${source}.${sourcePort} ${target}.${targetPort}`;
          counts.set(ends, (counts.get(ends) ?? 0) + 1);
          return { id: `${ends} ${counts.get(ends)}`, entry, from, to, when, source, sourcePort, target, targetPort };
        }),
      ),
    ),
  );
}

function bundlesOf(entry: Json, nodes: Record<string, Json>): Bundle[] {
  if (typeof entry !== "string") {
    const { from = [], to = [], when } = asMapping(entry);
    const ends = (value: Json) => [value].flat().flatMap((each) => endsIn(String(each)));
    return [{ from: ends(from), to: ends(to), when }];
  }
  const groups = entry.split("->").map(endsIn);
  const isInput = (end: string) =>
    typeOf(nodes[nodeOf(end)]) === "gate" && inputPorts(nodes[nodeOf(end)]).includes(portOf(end)?.toLowerCase() ?? "");
  // A port in the middle of a chain belongs to one side only.
  return groups.slice(1).map((right, place) => ({
    from: groups[place]!.map((end) => (place > 0 && isInput(end) ? nodeOf(end) : end)),
    to: right.map((end) => (place < groups.length - 2 && !isInput(end) ? nodeOf(end) : end)),
  }));
}

const endsIn = (group: string) => group.split(",").map((end) => end.trim());

/** Says these edges, in this order, in few entries. */
export function entriesFor(edges: Written[]): Json[] {
  const singles = edges.map(({ from, to, when }) => ({ from: [from], to: [to], when }));
  const entries: Json[] = [];
  let chain: string[][] = [];
  for (const { from, to, when } of gather(gather(singles, "from", "to"), "to", "from")) {
    const last = chain.at(-1) ?? [];
    if (when !== undefined) {
      chain = [];
      entries.push({ from: from.length > 1 ? from : from[0]!, to: to.length > 1 ? to : to[0]!, when });
      continue;
    }
    const continues = isSame(last.map(nodeOf), from.map(nodeOf)) && !(last.some(portOf) && from.some(portOf));
    if (continues) entries.pop();
    chain = continues ? [...chain.slice(0, -1), from.some(portOf) ? from : last, to] : [from, to];
    entries.push(chain.map((group) => group.join(", ")).join(" -> "));
  }
  return entries;
}

function gather(bundles: Bundle[], shared: "from" | "to", listed: "from" | "to") {
  const gathered: Bundle[] = [];
  for (const bundle of bundles) {
    const last = gathered.at(-1);
    if (last && isSame(last[shared], bundle[shared]) && isSame(last.when, bundle.when))
      last[listed] = [...last[listed], ...bundle[listed]];
    else gathered.push({ ...bundle });
  }
  return gathered;
}

/** `replace` gives back the wire to keep it, and null to remove it. */
export function replaceWires(document: WorkflowDocument, replace: (wire: Wire) => Written | null): WorkflowDocument {
  if (!Array.isArray(document.edges)) return document;
  const byEntry = Map.groupBy(wiresOf(document), (wire) => wire.entry);
  const edges = document.edges.flatMap((entry, index) => {
    const wires = byEntry.get(index) ?? [];
    const replaced = wires.map(replace);
    if (replaced.every((each, place) => each === wires[place])) return [entry];
    return entriesFor(replaced.filter((each) => each !== null));
  });
  return withKey(document, "edges", edges.length ? edges : undefined);
}

/** Respells every `node` and `node.port` where it stands. */
export function respellEnds(document: WorkflowDocument, respell: (end: string) => string): WorkflowDocument {
  if (!Array.isArray(document.edges)) return document;
  // A mistyped name may have spaces in it, so only arrows and commas part the ends.
  const inText = (text: string) =>
    text
      .split(/(->|,)/)
      .map((part, place) => (place % 2 ? part : part.replace(/\S(.*\S)?/s, (end) => respell(end))))
      .join("");
  const inEnds = (ends: Json): Json => {
    if (Array.isArray(ends)) return ends.map(inEnds);
    return inText(String(ends)) === String(ends) ? ends : inText(String(ends));
  };
  const edges = document.edges.map((entry) => {
    if (!isMapping(entry)) return typeof entry === "string" ? inText(entry) : entry;
    return Object.fromEntries(Object.entries(entry).map(([key, ends]) => [key, key === "when" ? ends : inEnds(ends)]));
  });
  return { ...document, edges };
}

export const withEdges = (document: WorkflowDocument, edges: Written[]): WorkflowDocument =>
  edges.length ? { ...document, edges: [...asList(document.edges), ...entriesFor(edges)] } : document;

export function connect(source: string, sourcePort: string, target: string, targetPort: string): Change {
  return (document) => {
    const id = `${source}.${sourcePort} ${target}.${targetPort} 1`;
    if (wiresOf(document).some((wire) => wire.id === id)) return document;
    const from = sourcePort === outputPort(nodesOf(document)[source], undefined) ? source : `${source}.${sourcePort}`;
    return withEdges(document, [{ from, to: targetPort === "arrive" ? target : `${target}.${targetPort}` }]);
  };
}

export function setCondition(id: string, when: Json | undefined): Change {
  return (document) => replaceWires(document, (wire) => (wire.id === id ? { ...wire, when } : wire));
}

/** Has two edges trade places in edge order. */
export function swapWires(oneId: string, otherId: string): Change {
  return (document) => {
    const wires = wiresOf(document);
    const [one, other] = [oneId, otherId].map((id) => wires.find((wire) => wire.id === id));
    if (!one || !other) return document;
    const entries = asList(document.edges);
    const entry = entries[one.entry];
    if (one.entry === other.entry && typeof entry === "string") {
      // In `a -> b, c -> d`, b and c trade places, and the chain stays whole.
      const [left, right] = one.from === other.from ? [one.to, other.to] : [one.from, other.from];
      const groups = entry.split("->");
      const place = groups.findIndex((group) => endsIn(group).includes(left) && endsIn(group).includes(right));
      const trade = (end: string) => (end === left ? right : end === right ? left : end);
      if (place >= 0) {
        const chain = groups.with(place, groups[place]!.replace(/[^\s,]+/g, trade)).join("->");
        return { ...document, edges: entries.with(one.entry, chain) };
      }
    }
    return replaceWires(document, (wire) => (wire.id === oneId ? other : wire.id === otherId ? one : wire));
  };
}

/** These nodes, and those to which a path leads from them. */
export function withDownstream(wires: Wire[], ids: string[]) {
  const leaving = Map.groupBy(wires, (wire) => wire.source);
  const found = new Set(ids);
  for (const each of found) for (const wire of leaving.get(each) ?? []) found.add(wire.target);
  return found;
}

/** The nodes from which a path leads to `id`, the nearest first. */
export function upstreamOf(wires: Wire[], id: string) {
  const entering = Map.groupBy(wires, (wire) => wire.target);
  const found = new Set([id]);
  for (const each of found) for (const wire of entering.get(each) ?? []) found.add(wire.source);
  return [...found].slice(1);
}
