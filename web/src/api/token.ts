// Keeps the token, in step across the tabs of one origin.

import { useSyncExternalStore } from "react";

const KEY = "fanfold.token";
const REFUSED_KEY = "fanfold.refused";

export const getToken = () => localStorage.getItem(KEY);

/** Whether it was the server that ended the last login, and not the user. */
export const wasRefused = () => localStorage.getItem(REFUSED_KEY) !== null;

/** Whether the user is between two logins without having logged out, given the token of the other one. */
export const isLoggingInAgain = (other: string | null) => wasRefused() || ![null, other].includes(getToken());

export function setToken(token: string | null) {
  localStorage.removeItem(REFUSED_KEY);
  store(token);
}

/** Forgets a token that the server has refused, unless another has taken its place since it was sent. */
export function dropRefused(token: string | null) {
  if (token === null || token !== getToken()) return;
  localStorage.setItem(REFUSED_KEY, "");
  store(null);
}

function store(token: string | null) {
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
