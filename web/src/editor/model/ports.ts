// Which ports a node has, and which joins suit a split.

import type { Json } from "../../api/types";
import { asList, asMapping, snakeCase, typeOf } from "./document";

/** The usual join comes first. */
export const JOINS_OF = new Map([
  ["for_each", ["collect", "reduce", "gate"]],
  ["loop", ["collect", "reduce", "gate"]],
  ["split", ["merge", "join", "collect", "gate"]],
  ["fan_out", ["fan_in", "collect", "gate"]],
  ["parallel_fork", ["parallel_join", "collect", "gate"]],
]);

/** If this setting names a node's ports, the ports that the node has anyway. Its edges would get mixed up with theirs. */
export function reservedPorts(node: Json | undefined, setting: string) {
  if (typeOf(node) === "switch" && setting === "cases") return ["default", "error"];
  return typeOf(node) === "fan_out" && setting === "outputs" ? ["error"] : undefined;
}

/** The ports that a node's own settings name. */
export function namedPorts(node: Json | undefined) {
  const { cases, outputs } = asMapping(node);
  if (typeOf(node) === "switch") return Object.keys(asMapping(cases));
  return typeOf(node) === "fan_out" ? asList(outputs).map(String) : [];
}

export function outputPorts(node: Json | undefined) {
  const named = namedPorts(node);
  switch (typeOf(node)) {
    case "end":
      return [];
    case "gate":
      return ["on_complete", "on_partial", "on_timeout", "error"];
    case "switch":
      return [...new Set([...named, "default", "error"])];
    default:
      return [...new Set([...(named.length ? named : ["main"]), "error"])];
  }
}

export const inputPorts = (node: Json | undefined) => (typeOf(node) === "gate" ? ["arrive", "reset"] : ["arrive"]);

/** The one name of the output port that an edge spells as `written`. */
export function outputPort(node: Json | undefined, written: string | undefined) {
  if (!written) return typeOf(node) === "gate" ? "on_complete" : "main";
  if (typeOf(node) === "parallel_join" && snakeCase(written) === "success") return "main";
  return outputPorts(node).find((port) => snakeCase(port) === snakeCase(written)) ?? written;
}
