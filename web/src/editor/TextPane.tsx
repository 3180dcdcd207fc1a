// The file's text, beside the canvas.

import type { CompletionContext } from "@codemirror/autocomplete";
import { indentWithTab } from "@codemirror/commands";
import { yaml } from "@codemirror/lang-yaml";
import { HighlightStyle, syntaxHighlighting, syntaxTree } from "@codemirror/language";
import { EditorView, highlightActiveLine, keymap, lineNumbers } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import type { Buffer, BufferState } from "./Buffer";
import { Code } from "./Code";
import { snakeCase } from "./model/document";
import type { Drawing } from "./model/drawing";
import type { Schema } from "./model/schema";
import { NO_SCOPE, type Scope, scopeOfSetting } from "./model/scope";

const COLOURS = HighlightStyle.define([
  { tag: tags.propertyName, color: "var(--accent)" },
  { tag: tags.string, color: "var(--good)" },
  { tag: [tags.comment, tags.punctuation], color: "var(--quiet)" },
]);
const EXTENSIONS = [
  yaml(),
  syntaxHighlighting(COLOURS),
  lineNumbers(),
  highlightActiveLine(),
  EditorView.lineWrapping,
  // The rest of a wrapped line must not look like a line of its own.
  EditorView.theme({ ".cm-line.cm-line": { paddingLeft: "calc(8ch + 6px)", textIndent: "-8ch" } }),
  keymap.of([indentWithTab]),
];

interface Props {
  buffer: Buffer;
  state: BufferState;
  drawing: Drawing;
  schema: Schema;
  reveal?: { line: number };
}

export function TextPane({ buffer, state, drawing, schema, reveal }: Props) {
  function readable(context: CompletionContext): Scope {
    const ids = drawing.cards.filter((card) => !card.isMissing).map((card) => card.id);
    const keys = keysAt(context);
    const [heading = "", id = "", ...path] = keys;
    const around = { document: state.document, drawing, schema, joins: state.joins };
    if (snakeCase(heading) === "on_failure") return scopeOfSetting(around, "workflow", "", keys.map(snakeCase));
    const isKnown = heading === "credentials" || (heading === "nodes" && ids.includes(id));
    if (!isKnown) return { ...NO_SCOPE, nodes: ids };
    return scopeOfSetting(around, heading, id, path.map(snakeCase));
  }
  return (
    <Code
      className="text-pane"
      label="Workflow text"
      text={state.text}
      onChange={buffer.type}
      readable={readable}
      isReadOnly={!buffer.mayEdit}
      extensions={EXTENSIONS}
      problems={state.problems}
      reveal={reveal}
    />
  );
}

/** The keys that lead to the cursor. This parser, unlike the server's, copes with half-typed text. */
function keysAt({ state, pos }: CompletionContext) {
  const keys: string[] = [];
  for (let node = syntaxTree(state).resolveInner(pos, -1); node.parent; node = node.parent) {
    const key = node.name === "Pair" && node.getChild("Key");
    if (key) keys.unshift(state.sliceDoc(key.from, key.to).replace(/^["']|["']$/g, ""));
  }
  return keys;
}

/** The line on which a node is written, if the text is laid out in the usual way. */
export function lineOfNode(text: string, id: string) {
  const start = nodeStarts(text).find((each) => each.id === id);
  return start && text.replaceAll("\r\n", "\n").slice(0, start.offset).split("\n").length;
}

/** The keys that begin a line directly under `nodes`. */
function nodeStarts(text: string) {
  const section = /^nodes:.*(?:\n(?!\w).*)*/m.exec(text.replaceAll("\r\n", "\n"));
  if (!section) return [];
  const keys = [...section[0].matchAll(/^( +)["']?([^\s"':#]+)/gm)];
  return keys
    .filter((key) => key[1] === keys[0]![1])
    .map((key) => ({ id: key[2]!, offset: section.index + key.index }));
}
