// Keeps the token, in step across the tabs of one origin.

import { useSyncExternalStore } from "react";

const KEY = "fanfold.token";

export const getToken = () => localStorage.getItem(KEY);

export function setToken(token: string | null) {
  if (token === null) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, token);
  // The browser tells only the other tabs.
  dispatchEvent(new StorageEvent("storage", { key: KEY }));
}

function subscribe(notify: () => void) {
  addEventListener("storage", notify);
  return () => removeEventListener("storage", notify);
}

export const useToken = () => useSyncExternalStore(subscribe, getToken);
