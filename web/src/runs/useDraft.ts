// Keeps what is in a start form across a reload or a new login, until the user leaves the form.

import { useEffect, useState } from "react";
import { getToken, isLoggingInAgain } from "../api/token";

export interface Draft {
  /** What has been typed, by the key of its field. */
  texts: Record<string, string>;
  /** The id of the run to come. Every try sends it, so the server starts only one however many arrive. */
  runId: string;
  /** Whether a try has been sent and never answered. */
  isInDoubt: boolean;
}

export function freshStart() {
  const bytes = crypto.getRandomValues(new Uint8Array(6));
  return { runId: Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join(""), isInDoubt: false };
}

export function useDraft(name: string) {
  const key = `fanfold.start.${name}`;
  const [draft, setDraft] = useState<Draft>(() => {
    const kept: Draft | null = JSON.parse(sessionStorage.getItem(key) ?? "null");
    // A duplicated tab gets a copy of the storage, and must not send an id that the first has used since.
    return { texts: {}, ...kept, ...(!kept?.isInDoubt && freshStart()) } as Draft;
  });

  useEffect(() => {
    try {
      sessionStorage.setItem(key, JSON.stringify(draft));
    } catch {
      sessionStorage.removeItem(key); // It is too large, and an older draft must not come back in its place.
    }
  }, [key, draft]);

  useEffect(() => {
    const token = getToken();
    return () => {
      if (!isLoggingInAgain(token)) sessionStorage.removeItem(key);
    };
  }, [key]);

  return [draft, setDraft] as const;
}
