// Reads the page's own URL, whatever has been typed into it.

import { useSearch } from "wouter/use-browser-location";

/** The router decodes the query once before it parses it, which would turn a typed `%41` into `A`. */
export const useUndecodedSearch = () => useSearch().replaceAll("%25", "%2525");

/** A part of the path that is not well encoded stands for itself. */
export function decoded(part: string) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}
