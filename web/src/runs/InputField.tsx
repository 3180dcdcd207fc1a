// The form field for one of a workflow's inputs.

import { type ChangeEvent, type KeyboardEvent, useId } from "react";
import type { Input } from "./inputs";

const MOST_ROWS = 10;

interface Props {
  input: Input;
  text: string;
  problem: string | undefined;
  onChange: (text: string) => void;
}

export function InputField({ input, text, problem, onChange }: Props) {
  const id = useId();
  const shared = {
    id,
    name: input.key,
    value: text,
    required: input.isRequired,
    "aria-invalid": problem !== undefined,
    "aria-describedby": `${problem ? `${id}-problem ` : ""}${id}-hint`,
    onChange: (event: ChangeEvent<HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement>) =>
      onChange(event.target.value),
  };
  const rows = Math.min(text.split("\n").length, MOST_ROWS);
  return (
    <div className="field">
      <span>
        <label htmlFor={id}>{input.name}</label> {input.isRequired && <small>required</small>}
      </span>
      {input.kind === "choice" && (
        <select {...shared}>
          {input.isRequired && <option value="">Choose…</option>}
          {input.choices.map((choice) => (
            <option key={JSON.stringify(choice)} value={JSON.stringify(choice)}>
              {typeof choice === "string" ? choice : JSON.stringify(choice)}
            </option>
          ))}
        </select>
      )}
      {input.kind === "json" && <textarea className="mono" rows={Math.max(rows, 3)} spellCheck={false} {...shared} />}
      {input.kind === "text" && (
        <textarea rows={rows} title="Shift+Enter starts a new line" onKeyDown={submitOnEnter} {...shared} />
      )}
      {["integer", "number", "id", "limit"].includes(input.kind) && <input autoComplete="off" {...shared} />}
      {problem && (
        <span id={`${id}-problem`} className="fault" role="alert">
          {problem}
        </span>
      )}
      <small id={`${id}-hint`}>{input.hint}</small>
    </div>
  );
}

/** An `input` would drop line breaks. This acts like one while it has a single line, if there is a Shift key. */
function submitOnEnter(event: KeyboardEvent<HTMLTextAreaElement>) {
  const { value, form } = event.currentTarget;
  const isPlainEnter = event.key === "Enter" && !event.shiftKey && !event.nativeEvent.isComposing;
  if (!isPlainEnter || value.includes("\n") || matchMedia("(pointer: coarse)").matches) return;
  event.preventDefault();
  form?.requestSubmit();
}
