// Keeps in the browser the versions of a workflow that are not on disk, so that they survive a reload.
//
// Each opening of a workflow writes under a key of its own, so two tabs cannot overwrite each other's work.

import type { WorkflowDocument } from "../api/editing";
import { parseJson } from "../api/json";

export interface Unsaved {
  text: string;
  /** The version of the file that the work began from. */
  version: string | null;
  /** Set if edits on the canvas had not reached the text yet. */
  document?: WorkflowDocument;
  /** The text that those edits were made on, if it has been typed in since. */
  drawnOn?: string;
  /** Set if another version was chosen over this one. It is then offered, and never restored unasked. */
  setAside?: "mine" | "theirs" | "drawn" | "former";
  /** Set if it was chosen over the file's version, which saving must therefore keep. */
  displaces?: boolean;
}

export interface Kept extends Unsaved {
  key: string;
  time: number;
}

const PREFIX = "fanfold.unsaved.";

/** A workflow's name has no slash. */
const prefixOf = (name: string) => `${PREFIX}${name}/`;

export const newKey = (name: string) => prefixOf(name) + crypto.getRandomValues(new Uint32Array(2)).join("-");

/** The newest comes first. */
export function keptVersions(name: string, exceptKey?: string) {
  return Object.keys(localStorage)
    .filter((key) => key.startsWith(prefixOf(name)) && key !== exceptKey)
    .flatMap((key) => parseJson<Kept | null>(localStorage.getItem(key) ?? "null") ?? [])
    .toSorted((first, second) => second.time - first.time);
}

/** This tab's own work or, if it has not had the workflow open, the newest. */
export function workToResume(name: string) {
  const own = sessionStorage.getItem(prefixOf(name));
  return keptVersions(name).find(({ key, setAside }) => !setAside && (own === null || key === own));
}

export const markAsOwn = (name: string, key: string) => sessionStorage.setItem(prefixOf(name), key);

export const isKept = (key: string) => localStorage.getItem(key) !== null;

/** The workflows of which the browser keeps a version, whether or not they still exist. */
export function keptNames() {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX));
  return [...new Set(keys.map((key) => key.slice(PREFIX.length, key.lastIndexOf("/"))))].toSorted();
}

/** Call this when a name comes to stand for another workflow, so that work on the former one cannot take its place. */
export function setAsideFormer(name: string) {
  for (const work of keptVersions(name)) if (!work.setAside) keep(work.key, { ...work, setAside: "former" });
}

/** What is kept of a workflow follows it to its new name. */
export function moveKept(from: string, to: string) {
  setAsideFormer(to);
  const moved = (key: string) => prefixOf(to) + key.slice(prefixOf(from).length);
  for (const work of keptVersions(from).toReversed()) if (keep(moved(work.key), work)) keep(work.key, null);
  markAsOwn(to, moved(sessionStorage.getItem(prefixOf(from)) ?? ""));
}

/** Says whether the browser had room for it. */
export function keep(key: string, unsaved: Unsaved | null) {
  try {
    if (unsaved) localStorage.setItem(key, JSON.stringify({ ...unsaved, key, time: Date.now() }));
    else localStorage.removeItem(key);
    return true;
  } catch {
    return false;
  }
}
