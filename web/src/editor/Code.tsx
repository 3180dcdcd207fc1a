// A box for code, which completes `$` names and their members. It serves both the file's text and a setting's value.

import { autocompletion, type CompletionContext } from "@codemirror/autocomplete";
import { standardKeymap } from "@codemirror/commands";
import { type Diagnostic, setDiagnostics } from "@codemirror/lint";
import { Annotation, EditorState, type Extension } from "@codemirror/state";
import { EditorView, keymap, placeholder as showPlaceholder } from "@codemirror/view";
import { useEffect, useEffectEvent, useLayoutEffect, useRef } from "react";
import type { Problem } from "../api/editing";
import { member } from "./model/references";
import type { Scope } from "./model/scope";

interface Props {
  label: string;
  text: string;
  onChange: (text: string) => void;
  /** What an expression may read at the cursor. */
  readable: (context: CompletionContext) => Scope;
  isReadOnly: boolean;
  className: string;
  extensions: Extension;
  placeholder?: string;
  problems?: Problem[];
  /** A line to bring into view, whenever another object is given. */
  reveal?: { line: number };
}

const FROM_OUTSIDE = Annotation.define<boolean>();
const THEME = EditorView.theme({
  "&": { height: "100%", fontSize: "12px", fontWeight: "400" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { fontFamily: "var(--mono)", lineHeight: "1.55" },
  ".cm-content.cm-content": { caretColor: "var(--text)" },
  ".cm-placeholder": { color: "var(--quiet)", opacity: "0.8" },
  ".cm-gutters.cm-gutters": { border: "0", background: "var(--surface)", color: "var(--quiet)" },
  ".cm-activeLine.cm-activeLine": { background: "color-mix(in srgb, var(--accent) 9%, transparent)" },
  ".cm-tooltip.cm-tooltip": { maxWidth: "400px", border: "1px solid var(--strong-line)", background: "var(--surface)" },
});

/** Left to itself, Chromium would carry the replaced text's colours over in a style attribute, which is forbidden. */
const TYPE_OVER_SELECTION = EditorView.domEventHandlers({
  beforeinput({ inputType, data }, editor) {
    if (inputType !== "insertText" || !data || editor.state.selection.main.empty || editor.state.readOnly) return false;
    editor.dispatch(editor.state.replaceSelection(data), { userEvent: "input.type", scrollIntoView: true });
    return true;
  },
});

export function Code(props: Props) {
  const { label, text, isReadOnly, extensions, placeholder = "", problems, reveal } = props;
  const host = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView>(null);
  // The box knows only \n, and a file keeps its own line endings.
  const report = useEffectEvent((typed: string) =>
    props.onChange(text.includes("\r\n") ? typed.replaceAll("\n", "\r\n") : typed),
  );
  const currentText = useEffectEvent(() => text);
  const complete = useEffectEvent((context: CompletionContext) => {
    const typed = context.matchBefore(/\$(output|credential|env)\.[\w-]*/);
    if (!typed) return completeName(context, props.readable);
    const [owner = "", begun] = typed.text.split(".");
    const dot = typed.from + owner.length;
    const { nodes, credentials, variables } = props.readable(context);
    // The variable that is being typed is in the workflow too, and is no suggestion.
    const members = { $output: nodes, $credential: credentials, $env: variables.filter((name) => name !== begun) }[
      owner
    ]!;
    const options = members.map((id, place) => ({
      label: id,
      boost: -Math.min(place, 99),
      apply(editor: EditorView, _option: unknown, _from: number, to: number) {
        // The file's text may be inside double quotes here.
        const insert = member(id).replaceAll('"', "'");
        editor.dispatch({ changes: { from: dot, to, insert }, selection: { anchor: dot + insert.length } });
      },
    }));
    return { from: dot + 1, options };
  });

  useLayoutEffect(() => {
    // The page's policy forbids style elements. In a shadow root, CodeMirror uses a constructed style sheet instead.
    const root = host.current!.shadowRoot ?? host.current!.attachShadow({ mode: "open" });
    const editor = new EditorView({
      root,
      parent: root,
      doc: currentText(),
      extensions: [
        extensions,
        THEME,
        TYPE_OVER_SELECTION,
        keymap.of(standardKeymap),
        autocompletion({ override: [(context) => complete(context)], icons: false, interactionDelay: 0 }),
        showPlaceholder(placeholder),
        EditorState.readOnly.of(isReadOnly),
        EditorView.contentAttributes.of({ "aria-label": label }),
        EditorView.updateListener.of(({ docChanged, transactions, state }) => {
          if (docChanged && !transactions.some((each) => each.annotation(FROM_OUTSIDE))) report(state.doc.toString());
        }),
      ],
    });
    view.current = editor;
    return () => editor.destroy();
  }, [label, isReadOnly, extensions, placeholder]);

  useLayoutEffect(() => {
    const [shown, wanted] = [view.current!.state.doc.toString(), text.replace(/\r\n?/g, "\n")];
    if (shown !== wanted)
      view.current!.dispatch({ changes: difference(shown, wanted), annotations: FROM_OUTSIDE.of(true) });
  }, [text]);

  useEffect(() => {
    if (!problems) return;
    const { state } = view.current!;
    const marks = problems.flatMap(({ line, message, fix, is_warning }): Diagnostic[] => {
      if (!line) return [];
      const { from, to, text: content } = state.doc.line(Math.min(line, state.doc.lines));
      const severity = is_warning ? "warning" : "error";
      return [
        { from: from + Math.max(content.search(/\S/), 0), to, severity, message: fix ? `${message}; ${fix}` : message },
      ];
    });
    view.current!.dispatch(setDiagnostics(state, marks));
  }, [problems]);

  useEffect(() => {
    if (!reveal) return;
    const { doc } = view.current!.state;
    const anchor = doc.line(Math.min(reveal.line, doc.lines)).from;
    view.current!.dispatch({ selection: { anchor }, effects: EditorView.scrollIntoView(anchor, { yMargin: 60 }) });
  }, [reveal]);

  return <div ref={host} className={`${props.className} nokey`} />;
}

function completeName(context: CompletionContext, readable: Props["readable"]) {
  const typed = context.matchBefore(/\$\w*/);
  if (!typed) return null;
  const { names, isExpression } = readable(context);
  const before = context.state.sliceDoc(0, typed.from);
  // Outside an expression, a $ belongs to a price or to the shell.
  if (!isExpression && before.lastIndexOf("{{") <= before.lastIndexOf("}}")) return null;
  // Once a name is whole, Enter must start a new line again.
  const labels = names
    .map((name) => `$${name}`)
    .filter((label) => label.startsWith(typed.text) && label !== typed.text);
  return { from: typed.from, options: labels.map((label) => ({ label })), filter: false };
}

/** Replacing only what differs leaves the cursor and the scroll position alone. */
function difference(before: string, after: string) {
  const most = Math.min(before.length, after.length);
  let start = 0;
  let end = 0;
  while (start < most && before[start] === after[start]) start++;
  while (end < most - start && before.at(-1 - end) === after.at(-1 - end)) end++;
  return { from: start, to: before.length - end, insert: after.slice(start, after.length - end) };
}
