// Keeps what is open on a run's page in its URL.

import { useSearchParams } from "wouter";
import { withQuery } from "../api/client";

/** `tab` is the main view. The others say what the panel shows. */
export type View = Partial<Record<"tab" | "node" | "status" | "cause" | "item" | "step" | "find" | "under", string>>;

export const runUrl = (id: string, view: View = {}) => withQuery(`/runs/${encodeURIComponent(id)}`, view);

export function useView(id: string) {
  const [search] = useSearchParams();
  const view: View = Object.fromEntries(search);
  return {
    view,
    /** The URL of this view with something changed. */
    changed: (change: View) => runUrl(id, { ...view, ...change }),
    /** The URL of the same main view with another panel. */
    panel: (panel: View) => runUrl(id, { tab: view.tab, under: view.under, ...panel }),
  };
}
