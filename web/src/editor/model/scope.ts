// Works out what an expression may read where it stands, for completion. The server's check has the last word.

import type { WorkflowDocument } from "../../api/editing";
import type { Json } from "../../api/types";
import { hasItems } from "../../graph/nodeKinds";
import { asMapping, keyOf, nodesOf, type Owner, typeOf } from "./document";
import { upstreamOf, type Wire } from "./edges";
import { formOf, isExpression, partOf, type Schema, schemaOfType } from "./schema";

export interface Scope {
  /** What may follow `$output.`. */
  nodes: string[];
  /** What may follow `$credential.`. */
  credentials: string[];
  /** What may follow `$env.`: the variables that the workflow reads already. */
  variables: string[];
  /** What may follow `$`. */
  names: string[];
  /** Whether the text is one expression. In other text, expressions are inside `{{ }}`. */
  isExpression: boolean;
}

export interface Surroundings {
  document: WorkflowDocument;
  drawing: { wires: Wire[] };
  schema: Schema;
  /** Each split's join. */
  joins: Record<string, string>;
}

export const NO_SCOPE: Scope = { nodes: [], credentials: [], variables: [], names: [], isExpression: false };

const EVERYWHERE = ["input", "output", "var", "run", "tally", "env"];
const OUTSIDE_THE_GRAPH = ["input", "var", "run", "env"];
const OF_AN_ITEM = ["item", "index"];
/** The settings of a for_each or loop that are worked out for each of its own items. */
const PER_ITEM = ["label", "key", "more", "while"];

/** `path` names a setting of the entry `id`, behind the settings that hold it. */
export function scopeOfSetting(around: Surroundings, heading: Owner, id: string, path: string[]): Scope {
  if (heading === "pools" || heading === "inputs" || (heading === "workflow" && path[0] !== "on_failure"))
    return NO_SCOPE;
  const { document, drawing, schema } = around;
  let value: Json | undefined = heading === "workflow" ? document : asMapping(document[heading])[id];
  const type = typeOf(value);
  let setting = heading === "workflow" ? schema : schemaOfType(schema, type);
  let isInStep = setting["x-role"] === "step";
  let isAsked = false;
  for (const name of path) {
    isInStep ||= setting["x-step"] === true;
    setting = formOf(schema, setting, value).properties?.[name] ?? partOf(setting);
    isAsked ||= setting["x-asked"] === true;
    value = asMapping(value)[keyOf(asMapping(value), name)];
  }
  const declared = isAsked ? Object.keys(asMapping(document.credentials)) : [];
  // A credential may read only those above it.
  const credentials = heading === "credentials" ? declared.slice(0, Math.max(declared.indexOf(id), 0)) : declared;
  const ofAStep = [isInStep ? ["secret", "step"] : [], credentials.length ? "credential" : []].flat();
  // The form has one scope for all the values of a mapping, such as a switch's cases.
  const isBare = isExpression(setting) || isExpression(partOf(setting));
  const scope = { credentials, variables: variablesIn(document), isExpression: isBare };
  if (heading !== "nodes") return { ...scope, nodes: [], names: [...OUTSIDE_THE_GRAPH, ...ofAStep] };

  const [first = ""] = path;
  const isInPages = type === "for_each" && first === "pages";
  const hasItem =
    (hasItems(type) && PER_ITEM.includes(first)) ||
    edgesInItems(around).some((wire) => wire.target === id && around.joins[wire.split] !== id);
  const names = [
    isInPages && !isInStep ? "page" : [],
    isInPages ? "cursor" : [],
    type === "reduce" && first === "step" ? "acc" : [],
    hasItem ? OF_AN_ITEM : [],
    EVERYWHERE,
    ofAStep,
  ];
  return { ...scope, nodes: upstreamOf(drawing.wires, id), names: names.flat() };
}

export function scopeOfEdge(around: Surroundings, { id, source }: Wire): Scope {
  const hasItem = edgesInItems(around).some((wire) => wire.id === id);
  const nodes = [source, ...upstreamOf(around.drawing.wires, source)];
  const names = [...(hasItem ? OF_AN_ITEM : []), ...EVERYWHERE];
  return { nodes, credentials: [], variables: variablesIn(around.document), names, isExpression: true };
}

function variablesIn(document: WorkflowDocument) {
  return [...new Set(JSON.stringify(document).match(/(?<=\$env\.)\w+/g))];
}

/** The edges between each for_each or loop and its join. */
function edgesInItems({ document, drawing, joins }: Surroundings) {
  const leaving = Map.groupBy(drawing.wires, (wire) => wire.source);
  const splits = Object.entries(nodesOf(document)).filter(([, node]) => hasItems(typeOf(node)));
  return splits.flatMap(([split]) => {
    const found = new Set(leaving.get(split)?.filter((wire) => wire.sourcePort !== "error"));
    for (const { target } of found) {
      if (target !== joins[split]) leaving.get(target)?.forEach((wire) => found.add(wire));
    }
    return [...found].map(({ id, target }) => ({ id, target, split }));
  });
}
