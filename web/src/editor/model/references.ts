// Renames a node or a credential where expressions and templates read it, and nowhere else in users' text.

import type { Json } from "../../api/types";
import { isMapping } from "./document";

/** What may stand between a value and its member, as in `(value ?? {}).name`. */
const CLOSING = String.raw`(?:(?:\s*(?:\?\?|\|\|)\s*\{\s*\})?\s*\))*`;
const DOTTED = String.raw`\s*\??\.\s*([\p{L}\p{N}_$]+)`;
const INDEXED = String.raw`\s*(?:\?\.)?\s*\[\s*(?:"([^"]*)"|'([^']*)'|\x60([^\x60$]*)\x60|(\d+))\s*\]`;
const MEMBER = new RegExp(`(${CLOSING})(?:${DOTTED}|${INDEXED})`, "uy");
/** A name, or the empty place after a call or a computed index. */
const ROOT = /[\p{L}_$][\p{L}\p{N}_$]*|(?<=[)\]])/uy;
const QUOTED = /"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'/y;
const IN = /\s*in\s+/y;

export type Follow = ReturnType<typeof memberRenamer>;

/** How an expression reads the member `name`. */
export const member = (name: string) => (/^[A-Za-z_]\w*$/.test(name) ? `.${name}` : `[${JSON.stringify(name)}]`);

const matchAt = (pattern: RegExp, text: string, at: number) => Object.assign(pattern, { lastIndex: at }).exec(text);

/** `holdsIt` is given the names that lead to a member, however they are spelled: `a?.["b"]` is `["a", "b"]`. */
export function memberRenamer(from: string, to: string, holdsIt: (owner: string[]) => boolean) {
  /** Reads a name and its members, and gives them as they are to be written. */
  function chainAt(text: string, start: number) {
    const root = matchAt(ROOT, text, start)?.[0];
    const chain = { names: [root ?? ""], written: root ?? "", end: start + (root?.length ?? 0) };
    if (root === undefined) return chain;
    for (let found; (found = matchAt(MEMBER, text, chain.end)); chain.end += found[0].length) {
      const name = found.slice(2).find((spelling) => spelling !== undefined)!;
      const renamed = found[0].includes("?.") ? `?.${member(to).replace(/^\./, "")}` : member(to);
      chain.written += name === from && holdsIt(chain.names) ? found[1] + renamed : found[0];
      chain.names.push(name);
    }
    return chain;
  }

  /** Whether the quoted text that ends here is the member's name in a test like `"name" in owner`. */
  function isTestedFor(text: string, quoted: string, end: number) {
    const test = quoted.slice(1, -1) === from && matchAt(IN, text, end);
    return test && holdsIt(chainAt(text, end + test[0].length).names);
  }

  function inText(text: string, isExpression: boolean) {
    const open = isExpression ? ["expression"] : [];
    let result = "";
    let at = 0;
    const copy = (length: number) => (result += text.slice(at, (at += length)));
    const enters = (mark: string) => text.startsWith(mark, at) && open.push(mark) && copy(mark.length);
    const leaves = (mark: string) => text.startsWith(mark, at) && open.pop() && copy(mark.length);
    while (at < text.length) {
      const inside = open.at(-1);
      if (!inside) {
        if (!enters("{{")) copy(1);
      } else if (inside === "`") {
        if (!leaves("`") && !enters("${")) copy(text[at] === "\\" ? 2 : 1);
      } else {
        const { written, end } = chainAt(text, at);
        if (end > at) {
          result += written;
          at = end;
        } else if (!(inside !== "expression" && leaves(inside === "{{" ? "}}" : "}")) && !enters("`") && !enters("{")) {
          const word = matchAt(QUOTED, text, at)?.[0] ?? text[at]!;
          at += word.length;
          result += isTestedFor(text, word, at) ? word[0] + to + word[0] : word;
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
