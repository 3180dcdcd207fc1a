// Keeps unsaved work in the browser, so that it survives a reload.

import type { WorkflowDocument } from "../api/editing";
import { parseJson } from "../api/json";

export interface Unsaved {
  text: string;
  /** The version of the file that the work began from. */
  version: string | null;
  /** Set if edits on the canvas had not reached the text yet. */
  document?: WorkflowDocument;
}

const keyOf = (name: string) => `fanfold.unsaved.${name}`;

export const readUnsaved = (name: string) => parseJson<Unsaved | null>(localStorage.getItem(keyOf(name)) ?? "null");

/** Says whether the browser had room for it. */
export function keepUnsaved(name: string, unsaved: Unsaved | null) {
  localStorage.removeItem(keyOf(name));
  try {
    if (unsaved) localStorage.setItem(keyOf(name), JSON.stringify(unsaved));
    return true;
  } catch {
    return false;
  }
}
