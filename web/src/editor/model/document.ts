// Reads a workflow's document, which may be in any state of disrepair.

import type { WorkflowDocument } from "../../api/editing";
import type { Json } from "../../api/types";

export type Mapping = Record<string, Json>;
/** Makes a new document. It may be applied again, to a document that has changed meanwhile. */
export type Change = (document: WorkflowDocument) => WorkflowDocument;

/** The top-level keys under which each name has settings of its own. */
export type Heading = "nodes" | "inputs" | "pools" | "credentials";
/** Where settings are: in an entry under a heading, or at the top of the workflow. */
export type Owner = Heading | "workflow";

export const NAME = /^[\p{L}\p{N}_-]+$/u;

// A number too long for a double is read as an object with no prototype.
export const isMapping = (value: Json | undefined): value is Mapping =>
  value instanceof Object && !Array.isArray(value);
export const asMapping = (value: Json | undefined) => (isMapping(value) ? value : {});
export const asList = (value: Json | undefined) => (Array.isArray(value) ? value : []);
export const isSame = (one: unknown, other: unknown) => JSON.stringify(one) === JSON.stringify(other);
export const snakeCase = (name: string) => name.replace(/(?<=[a-z0-9])(?=[A-Z])/g, "_").toLowerCase();

export const nodesOf = (document: WorkflowDocument) => asMapping(document.nodes);
export const typeOf = (node: Json | undefined) => snakeCase(String(asMapping(node).type ?? ""));

/** The spelling that `settings` uses for a setting. */
export const keyOf = (settings: Mapping, name: string) =>
  Object.keys(settings).find((key) => snakeCase(key) === name) ?? name;

/** Undefined removes the key. */
export function withKey(mapping: Mapping, key: string, value: Json | undefined): Mapping {
  if (value !== undefined) return { ...mapping, [key]: value };
  return Object.fromEntries(Object.entries(mapping).filter(([each]) => each !== key));
}

export const renameKey = (mapping: Mapping, from: string, to: string): Mapping =>
  Object.fromEntries(Object.entries(mapping).map(([key, value]) => [key === from ? to : key, value]));

export function freeName(wanted: string, taken: string[]) {
  const stem = wanted.replace(/_\d+$/, "");
  let name = wanted;
  for (let number = 2; taken.includes(name); number++) name = `${stem}_${number}`;
  return name;
}
