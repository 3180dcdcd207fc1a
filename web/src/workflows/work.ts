// Finds the workflows that have unsaved work in this browser.

import { keptVersions } from "../editor/unsaved";

export function namesWithWork() {
  const names = Object.keys(localStorage).flatMap((key) => /^fanfold\.unsaved\.([^/]+)\//.exec(key)?.[1] ?? []);
  const isOwnWork = (name: string) => keptVersions(name).some(({ setAside }) => setAside !== "theirs");
  return [...new Set(names)].filter(isOwnWork).toSorted();
}
