// Maps the JSON Schema of a workflow's input to a form field, and the field's text to the JSON that is sent.

import type { Json } from "../api/types";

export interface Input {
  /** It tells the field from the others in its form. */
  key: string;
  name: string;
  kind: "text" | "choice" | "integer" | "number" | "json" | "id" | "limit";
  hint: string;
  isRequired: boolean;
  /** The field's first text. That of a choice is JSON. */
  initial: string;
  choices: Json[];
}

/** With neither, the input is left to its default. The JSON stays text, since a parsed number may lose digits. */
export interface Reading {
  json?: string;
  problem?: string;
}

interface Schema {
  type?: string | string[];
  enum?: Json[];
  default?: Json;
  description?: string;
}

const OPTIONAL = { isRequired: false, initial: "", choices: [] };

export const RUN_ID: Input = { ...OPTIONAL, key: "id", kind: "id", name: "Run id", hint: "Made for you if empty." };
export const LIMIT: Input = {
  ...OPTIONAL,
  key: "limit",
  kind: "limit",
  name: "Only the first items",
  hint: "All if empty.",
};
/** A workflow that declares no inputs may still be given any value. */
export const WHOLE_INPUT: Input = {
  ...OPTIONAL,
  key: "input",
  kind: "json",
  name: "Input",
  hint: "Optional. JSON value.",
};

export const keyOf = (name: string) => `input.${name}`;

export function describeInput(name: string, definition: Json): Input {
  const schema = (typeof definition === "object" ? (definition ?? {}) : {}) as Schema;
  const given = Array.isArray(schema.enum) ? schema.enum : undefined;
  const choices = given ?? (schema.type === "boolean" ? [true, false] : []);
  const kind = choices.length ? "choice" : kindOf(schema);
  const isRequired = schema.default === undefined;
  const written = kind === "text" ? String(schema.default) : JSON.stringify(schema.default);
  const form = kind === "json" ? `JSON ${[schema.type ?? "value"].flat().join(" or ")}.` : "";
  const hint = [schema.description, form].filter(Boolean).join(" ");
  return { key: keyOf(name), name, kind, hint, isRequired, initial: isRequired ? "" : written, choices };
}

function kindOf({ type }: Schema) {
  if (type === "string") return "text";
  return type === "number" || type === "integer" ? type : "json";
}

/** A choice that the workflow no longer offers cannot be shown, and so must not be sent. */
export function shownText({ kind, choices, initial }: Input, typed: string | undefined) {
  const isGone = kind === "choice" && !choices.some((choice) => JSON.stringify(choice) === typed);
  return typed === undefined || isGone ? initial : typed;
}

export function readInput({ kind, isRequired }: Input, typed: string): Reading {
  const text = kind === "text" ? typed : typed.trim();
  if (!text && isRequired) return { problem: kind === "choice" ? "Choose one." : "This needs a value." };
  return text || kind === "text" ? READERS[kind](text) : {};
}

const READERS: Record<Input["kind"], (text: string) => Reading> = {
  text: (text) => ({ json: JSON.stringify(text) }),
  choice: readJson,
  json: readJson,
  number: readNumber,
  integer: (text) =>
    /^[+-]?\d+$/.test(text) ? readNumber(text) : { problem: "This must be a whole number, such as 12." },
  limit: (text) =>
    /^[1-9]\d{0,14}$/.test(text) ? { json: text } : { problem: "This must be a whole number from 1 up, such as 10." },
  id: (text) =>
    /^[\p{L}\p{N}_][\p{L}\p{N}_.:@=+-]{0,199}$/u.test(text) && text !== "last"
      ? { json: JSON.stringify(text) }
      : {
          problem:
            "Use up to 200 letters, digits and _ . : @ = + -, beginning with a letter or digit. “last” is taken.",
        },
};

function readNumber(text: string): Reading {
  if (!/^[+-]?(\d+|\d*\.\d+)(e[+-]?\d+)?$/i.test(text)) return { problem: "This must be a number, such as 12 or 0.5." };
  if (/^[+-]?0\d/.test(text)) return { problem: "A number cannot keep zeros at its start. Leave them out." };
  return readJson(text.replace(/^\+/, "").replace(/^(-?)\./, "$10."));
}

function readJson(text: string): Reading {
  try {
    JSON.parse(text);
  } catch {
    return { problem: 'This is not JSON. Write text as "text", a list as [1, 2] and an object as {"key": 1}.' };
  }
  const numbers = text.replaceAll(/"[^"\\]*(?:\\.[^"\\]*)*"/g, "").match(/\d[\d.e+-]*/gi) ?? [];
  const lost = numbers.find(isOutOfRange);
  return lost ? { problem: `${lost} is too large or too small a number.` } : { json: text };
}

/** The server keeps every digit of a whole number, but holds any other in a double. */
function isOutOfRange(number: string) {
  const value = Number(number);
  return /\D/.test(number) && (value === Infinity || (value === 0 && /^[0.]*[1-9]/.test(number)));
}

/** Writes an object whose values are JSON already, and leaves out those that are undefined. */
export function objectOf(entries: [string, string | undefined][]) {
  const given = entries.filter(([, json]) => json !== undefined);
  return `{${given.map(([name, json]) => `${JSON.stringify(name)}:${json}`).join(",")}}`;
}
