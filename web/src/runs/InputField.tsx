// The form field for one of a workflow's inputs.

import { useId } from "react";
import type { Input } from "./inputs";

export function InputField({ input }: { input: Input }) {
  const id = useId();
  const shared = {
    id,
    name: `input.${input.name}`,
    defaultValue: input.initial,
    required: input.isRequired,
    "aria-describedby": `${id}-hint`,
  };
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
      {input.kind === "json" && <textarea className="mono" rows={3} spellCheck={false} {...shared} />}
      {input.kind === "number" && <input inputMode="decimal" {...shared} />}
      {input.kind === "text" && (input.initial.includes("\n") ? <textarea {...shared} /> : <input {...shared} />)}
      <small id={`${id}-hint`}>{input.hint}</small>
    </div>
  );
}
