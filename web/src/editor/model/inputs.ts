// The form for one of a workflow's inputs, whose declaration is a JSON Schema.

import type { Mapping } from "./document";
import type { Schema } from "./schema";

const TYPES = ["string", "integer", "number", "boolean", "array", "object"];

/** It has the usual keywords, and any other that the declaration uses already. */
export function formOfInput(declaration: Mapping): Schema {
  // For an input that takes text, 5 is text. Only JSON can show that the default is empty text.
  const value: Schema = declaration.type === "string" ? { type: "string" } : {};
  const properties: Record<string, Schema> = {
    type: { type: "string", enum: TYPES, description: "What kind of value it takes." },
    description: { type: "string", description: "A note for whoever starts a run." },
    default: { ...(declaration.default !== "" && value), description: "Without one, the input is required." },
    enum: { type: "array", items: value, description: "The only values that it takes." },
  };
  const others = Object.keys(declaration).filter((keyword) => !Object.hasOwn(properties, keyword));
  return { properties: { ...properties, ...Object.fromEntries(others.map((keyword) => [keyword, {}])) } };
}
