// Gives unit tests the few parts of a browser that the page's state logic uses.

import { vi } from "vitest";

function storage() {
  const items = new Map<string, string>();
  return {
    getItem: (key: string) => items.get(key) ?? null,
    setItem: (key: string, value: string) => items.set(key, value),
    removeItem: (key: string) => items.delete(key),
  };
}

export function fakeBrowser(address = "/") {
  const location = new URL(address, "http://localhost");
  const fetch = vi.fn<(path: string, init: RequestInit) => Promise<Response>>();
  const replaceState = (_state: null, _title: string, to: string) => (location.href = new URL(to, location).href);
  const globals = {
    localStorage: storage(),
    sessionStorage: storage(),
    StorageEvent: Event,
    dispatchEvent: vi.fn(),
    document: { hidden: false },
    history: { replaceState },
    location,
    fetch,
  };
  for (const [name, value] of Object.entries(globals)) vi.stubGlobal(name, value);
  return globals;
}

export const refusal = (status: number, message = "no") =>
  Response.json({ error: { type: "Error", message } }, { status });
