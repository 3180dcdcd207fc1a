// Reads what the editor needs from the JSON Schema of a workflow file.

import { parseJson } from "../../api/json";
import type { Json } from "../../api/types";
import { typeOf } from "./document";

export interface Schema {
  type?: string | string[];
  description?: string;
  default?: Json;
  enum?: Json[];
  anyOf?: Schema[];
  items?: Schema;
  uniqueItems?: boolean;
  required?: string[];
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  $defs?: Record<string, Schema>;
  "x-asked"?: boolean;
  "x-expression"?: boolean;
  "x-role"?: "step" | "split" | "join" | "node";
  "x-recorded"?: boolean;
  "x-rivals"?: string[];
  "x-sent-as"?: "text" | "form";
  "x-step"?: boolean;
}

export const schemaOfType = (schema: Schema, type: string): Schema => schema.$defs?.[type] ?? {};
export const isExpression = (schema: Schema | undefined) => schema?.["x-expression"] === true;
export const choicesOf = (schema: Schema) => formsOf(schema).flatMap((form) => form.enum ?? []);

/** Whether a setting holds settings of its own, as `pages` and a nested step do. */
export const isGroup = (setting: Schema) => [setting.type].flat()[0] === "object" && setting.properties !== undefined;

/** The schema that names the settings inside `value`. For a nested step, that depends on its type. */
export const formOf = (schema: Schema, setting: Schema, value: Json | undefined) =>
  setting["x-step"] ? schemaOfType(schema, typeOf(value)) : setting;

const formsOf = (schema: Schema) => schema.anyOf ?? [schema];
const typesOf = (schema: Schema) => formsOf(schema).flatMap((form) => form.type ?? []);

/** The schema of a list's items, or of a mapping's values. */
export function partOf(schema: Schema | undefined): Schema {
  const parts = formsOf(schema ?? {}).map((form) => form.items ?? form.additionalProperties);
  return { ...parts.find((part) => typeof part === "object"), "x-sent-as": schema?.["x-sent-as"] };
}

export function controlFor(schema: Schema) {
  const types = typesOf(schema);
  if (schema.type === "boolean") return "choice";
  if (choicesOf(schema).length && types.every((type) => type === "string")) return "choice";
  if (isExpression(schema) || types.includes("integer")) return "text";
  if (types.includes("array")) return "list";
  return types.includes("object") ? "mapping" : "text";
}

const isText = (schema: Schema) => [schema.type].flat()[0] === "string";

/** What is sent the same as JSON and as text, and so needs no quotes in the file. */
const PLAIN = /^(true|false|0|-?[1-9]\d{0,14}|-?(0|[1-9]\d{0,8})\.\d{0,3}[1-9])$/;
const STRING_OR_NUMBER = /"(?:\\.|[^"\\])*"|-?\d[\d.eE+-]*/g;

/** A value that a step sends as text must not be respelled on the way: `2.0` is not the version `2`. */
function readAsSpelled(schema: Schema, text: string): Json {
  if (PLAIN.test(text)) return JSON.parse(text);
  const mayNest = schema["x-sent-as"] === "form" || controlFor(schema) !== "text";
  if (!mayNest || !/^\s*[[{]/.test(text)) return text;
  try {
    return JSON.parse(
      text.replace(STRING_OR_NUMBER, (word) => (word[0] === '"' || PLAIN.test(word) ? word : `"${word}"`)),
    );
  } catch {
    return text;
  }
}

/** A field's text is JSON if it can be and the setting takes more than text. Empty is not set. */
export function readValue(schema: Schema, text: string): Json | undefined {
  if (!text) return undefined;
  if (schema["x-sent-as"]) return readAsSpelled(schema, text);
  if (isText(schema) && !(typesOf(schema).includes("array") && text.startsWith("["))) return text;
  try {
    return parseJson<Json>(text);
  } catch {
    return text;
  }
}

export function showValue(schema: Schema, value: Json | undefined) {
  if (value === undefined) return "";
  if (typeof value === "string" && (isText(schema) || schema["x-sent-as"] || readValue(schema, value) === value))
    return value;
  const line = JSON.stringify(value);
  return line.length > 48 ? JSON.stringify(value, null, 2) : line;
}

/** Whether the text looks meant as a list or an object, yet is taken as text. */
export const isBrokenJson = (schema: Schema, value: Json | undefined) =>
  !isText(schema) && schema["x-sent-as"] !== "text" && typeof value === "string" && /^\s*(\[|\{(?!\{))/.test(value);
