// Renames a node or a credential where expressions and templates read it, and nowhere else in users' text.

import type { Json } from "../../api/types";
import { isMapping } from "./document";

const MEMBER = String.raw`(?:\s*\??\.\s*([\p{L}\p{N}_$]+)|\s*(?:\?\.)?\[\s*(?:"([^"]*)"|'([^']*)')\s*\])`;
const QUOTED = /"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'/y;

/** How an expression reads the member `name`. */
export const member = (name: string) => (/^[A-Za-z_]\w*$/.test(name) ? `.${name}` : `[${JSON.stringify(name)}]`);

/** `joins` are the `join` nodes whose `branches` hold the node's result under its id. */
export function renamer(from: string, to: string, joins: string[]) {
  const holders = joins.length ? ["$input", ...joins.map((join) => `$output${member(join)}`)] : [];
  return memberRenamer([...holders.map((holder) => `${holder}.branches`), "$output", "$tally"], from, to);
}

export function memberRenamer(owners: string[], from: string, to: string) {
  const anyOwner = owners.map((owner) => owner.replace(/[$.[\]]/g, "\\$&")).join("|");
  const reference = new RegExp(`(?<![\\w$])(${anyOwner})${MEMBER}`, "uy");

  function inText(text: string, isExpression: boolean) {
    const open = isExpression ? ["expression"] : [];
    let result = "";
    let at = 0;
    const copy = (length: number) => (result += text.slice(at, (at += length)));
    const match = (pattern: RegExp) => Object.assign(pattern, { lastIndex: at }).exec(text);
    const enters = (mark: string) => text.startsWith(mark, at) && open.push(mark) && copy(mark.length);
    const leaves = (mark: string) => text.startsWith(mark, at) && open.pop() && copy(mark.length);
    while (at < text.length) {
      const inside = open.at(-1);
      if (!inside) {
        if (!enters("{{")) copy(1);
      } else if (inside === "`") {
        if (!leaves("`") && !enters("${")) copy(text[at] === "\\" ? 2 : 1);
      } else {
        const found = match(reference);
        if (found?.slice(2).includes(from)) {
          const isOptional = found[0].slice(found[1]!.length).includes("?.");
          result += found[1] + (isOptional ? `?.${member(to).replace(/^\./, "")}` : member(to));
          at += found[0].length;
        } else if (!(inside !== "expression" && leaves(inside === "{{" ? "}}" : "}")) && !enters("`") && !enters("{")) {
          copy(match(QUOTED)?.[0].length ?? 1);
        }
      }
    }
    return result;
  }

  /** `isExpression` says that the value, if it is text, is a bare expression. */
  return function inValue(value: Json, isExpression = false, holdsExpressions = false): Json {
    if (typeof value === "string") return value.includes(from) ? inText(value, isExpression) : value;
    if (Array.isArray(value)) return value.map((item) => inValue(item));
    if (!isMapping(value)) return value;
    return Object.fromEntries(
      Object.entries(value).map(([key, item]) => [inText(key, false), inValue(item, holdsExpressions)]),
    );
  };
}
