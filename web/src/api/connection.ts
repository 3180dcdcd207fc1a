// Knows whether the server answers, by asking it now and then.

import { useSyncExternalStore } from "react";

const PAUSE_MS = 3000;

const events = new EventTarget();
let connection = { isLost: false, regainedAt: -Infinity };

function on(name: "change" | "doubt", listener: () => void) {
  events.addEventListener(name, listener);
  return () => events.removeEventListener(name, listener);
}

const onChange = (listener: () => void) => on("change", listener);

export const getConnection = () => connection;

export const useConnection = () => useSyncExternalStore(onChange, getConnection);

export const onRegained = (listener: () => void) => onChange(() => connection.isLost || listener());

/** One failed request does not make an outage, but is a reason to ask at once. */
export const doubtConnection = () => events.dispatchEvent(new Event("doubt"));

/** Returns a function that ends the watch. */
export function watchConnection(isAnswering: () => Promise<boolean>) {
  let isAsking = false;
  async function ask() {
    if (isAsking || document.hidden) return;
    isAsking = true;
    const isLost = !(await isAnswering());
    isAsking = false;
    if (isLost === connection.isLost) return;
    connection = { isLost, regainedAt: isLost ? connection.regainedAt : performance.now() };
    events.dispatchEvent(new Event("change"));
  }
  const timer = setInterval(ask, PAUSE_MS);
  const stopListening = on("doubt", ask);
  return () => {
    clearInterval(timer);
    stopListening();
  };
}
