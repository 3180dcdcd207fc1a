// Maps the JSON Schema of a workflow's input to a form field, and the field's text back to a value.

import { parseJson } from "../api/json";
import type { Json } from "../api/types";

export interface Input {
  name: string;
  kind: "text" | "choice" | "number" | "json";
  hint: string;
  isRequired: boolean;
  /** The field's first text. For every kind but `text`, a field's text is JSON. */
  initial: string;
  choices: Json[];
}

interface Schema {
  type?: string | string[];
  enum?: Json[];
  default?: Json;
  description?: string;
}

export function describeInput(name: string, definition: Json): Input {
  const schema = (typeof definition === "object" ? (definition ?? {}) : {}) as Schema;
  const choices = schema.enum ?? (schema.type === "boolean" ? [true, false] : []);
  const kind = choices.length ? "choice" : kindOf(schema);
  const isRequired = schema.default === undefined;
  const written = kind === "text" ? String(schema.default) : JSON.stringify(schema.default);
  const form = kind === "json" ? `JSON ${[schema.type ?? "value"].flat().join(" or ")}.` : "";
  const hint = [schema.description, form].filter(Boolean).join(" ");
  return { name, kind, hint, isRequired, initial: isRequired ? "" : written, choices };
}

function kindOf({ type }: Schema) {
  if (type === "string") return "text";
  return type === "number" || type === "integer" ? "number" : "json";
}

/** Undefined leaves the input to its default. */
export function readInput({ name, kind }: Input, text: string): Json | undefined {
  if (kind === "text") return text;
  if (!text.trim()) return undefined;
  try {
    return parseJson<Json>(text);
  } catch (cause) {
    const fault = kind === "number" ? "is not a number such as 12 or 0.5" : `is not JSON: ${(cause as Error).message}`;
    throw new Error(`${name} ${fault}`, { cause });
  }
}
