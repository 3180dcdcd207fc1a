// The file's text, beside the canvas.

import { indentWithTab } from "@codemirror/commands";
import { yaml } from "@codemirror/lang-yaml";
import { HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import { EditorView, highlightActiveLine, keymap, lineNumbers } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import type { Buffer, BufferState } from "./Buffer";
import { Code } from "./Code";
import type { Drawing } from "./model/drawing";
import { upstreamOf } from "./model/edges";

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
  reveal?: { line: number };
}

export function TextPane({ buffer, state, drawing, reveal }: Props) {
  function readable(offset: number) {
    const ids = drawing.cards.map((card) => card.id);
    const node = nodeStarts(buffer.state.text).findLast((start) => start.offset < offset && offset <= start.end)?.id;
    return node && ids.includes(node) ? upstreamOf(drawing.wires, node) : ids;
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

/** The line on which a node is written, if the text is laid out in the usual way. */
export function lineOfNode(text: string, id: string) {
  const start = nodeStarts(text).find((each) => each.id === id);
  return start && text.replaceAll("\r\n", "\n").slice(0, start.offset).split("\n").length;
}

/** The keys that begin a line directly under `nodes`, each with where that section ends. */
function nodeStarts(text: string) {
  const section = /^nodes:.*(?:\n(?!\w).*)*/m.exec(text.replaceAll("\r\n", "\n"));
  if (!section) return [];
  const end = section.index + section[0].length;
  const keys = [...section[0].matchAll(/^( +)["']?([^\s"':#]+)/gm)];
  return keys
    .filter((key) => key[1] === keys[0]![1])
    .map((key) => ({ id: key[2]!, offset: section.index + key.index, end }));
}
