// Finds all that is wrong in a start form, and writes its request.

import { send } from "../api/client";
import type { InputCheck } from "../api/listings";
import { type Input, keyOf, LIMIT, objectOf, readInput, RUN_ID, WHOLE_INPUT } from "./inputs";

export interface Filled {
  workflow: string;
  /** The workflow's own inputs. */
  declared: Input[];
  textOf: (input: Input) => string;
}

/** By the key of their field. */
export type Problems = Record<string, string | undefined>;

const read = (form: Filled, input: Input) => readInput(input, form.textOf(input));

function inputOf(form: Filled) {
  if (!form.declared.length) return read(form, WHOLE_INPUT).json;
  return objectOf(form.declared.map((input) => [input.name, read(form, input).json]));
}

/** The page knows what cannot be read, and the server what does not fit the workflow's schemas. */
export async function findProblems(form: Filled): Promise<Problems> {
  const fields = [...(form.declared.length ? form.declared : [WHOLE_INPUT]), RUN_ID, LIMIT];
  const unreadable = fields.map((input) => [input.key, read(form, input).problem]).filter(([, problem]) => problem);
  const body = objectOf([
    ["workflow", JSON.stringify(form.workflow)],
    ["input", inputOf(form)],
  ]);
  const misfits = form.declared.length ? (await send<InputCheck>("POST", "/api/runs/check", body)).problems : {};
  return Object.fromEntries([...Object.entries(misfits).map(([name, text]) => [keyOf(name), text]), ...unreadable]);
}

/** An id that was typed goes before `runId`. */
export function requestOf(form: Filled, runId: string, isSampled: boolean) {
  return objectOf([
    ["workflow", JSON.stringify(form.workflow)],
    ["input", inputOf(form)],
    ["id", read(form, RUN_ID).json ?? JSON.stringify(runId)],
    ["limit", read(form, LIMIT).json],
    ["sample", String(isSampled)],
  ]);
}
