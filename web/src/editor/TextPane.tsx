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
    const above = buffer.state.text.replaceAll("\r\n", "\n").slice(0, offset);
    const section = [...above.matchAll(/^(\w+):/gm)].at(-1);
    const keys = section?.[1] === "nodes" ? [...above.slice(section.index).matchAll(/^( +)["']?([^\s"':#]+)/gm)] : [];
    const node = keys.findLast((key) => key[1] === keys[0]![1])?.[2];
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
