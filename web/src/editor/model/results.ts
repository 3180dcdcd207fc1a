// Works out where a node's result is read under the node's id: in `$output`, in `$tally`, and in a join's `branches`.
//
// A join's output can be saved, passed on and wrapped without end. So any `branches` counts as the join's, unless it is
// read from something that the join cannot have reached.

import type { WorkflowDocument } from "../../api/editing";
import type { Json } from "../../api/types";
import { asMapping, nodesOf, typeOf } from "./document";
import { wiresOf, withDownstream } from "./edges";
import { memberRenamer } from "./references";

/** The `join` nodes whose `branches` hold the node's result under its id. */
export const joinsFedBy = (document: WorkflowDocument, id: string) =>
  wiresOf(document)
    .filter((wire) => wire.source === id && typeOf(nodesOf(document)[wire.target]) === "join")
    .map((wire) => wire.target);

/** Gives, for a node, what renames `from` in its settings and in the conditions of the edges that leave it. */
export function nodeRenamer(document: WorkflowDocument, from: string, to: string, joins: string[]) {
  const reached = withDownstream(wiresOf(document), joins);
  const nodes = Object.entries(nodesOf(document));
  const written = (isReached: boolean) =>
    nodes.filter(([id]) => reached.has(id) === isReached).flatMap(([, node]) => variablesOf(node));
  const [reachedVariables, otherVariables] = [written(true), written(false)];
  otherVariables.push(...Object.keys(asMapping(document.inputs)).map((name) => [name]));

  function isOutOfReach([root = "", ...members]: string[], reader: string) {
    if (root === "$output") return nodes.some(([id]) => id === members[0] && !reached.has(id));
    if (root === "$input" || root === "$item") return !reached.has(reader);
    if (root === "$run" || root === "$credential") return true;
    const path = root === "$var" ? members : [root, ...members];
    const holdsIt = (variable: string[]) => variable.every((name, place) => name === path[place]);
    const isOther = otherVariables.some(holdsIt);
    return isOther && !reachedVariables.some(holdsIt);
  }

  return (reader: string) =>
    memberRenamer(from, to, (owner) => {
      if (owner.length === 1 && ["$output", "$tally"].includes(owner[0]!)) return true;
      return joins.length > 0 && owner.at(-1) === "branches" && !isOutOfReach(owner, reader);
    });
}

/** The paths of the variables that a node writes by name. */
function variablesOf(node: Json) {
  const { save, as, values } = asMapping(node);
  const paths = [save, as, ...(typeOf(node) === "set" ? Object.keys(asMapping(values)) : [])];
  return paths.flatMap((path) => (typeof path === "string" && path !== "." ? [path.split(".")] : []));
}
