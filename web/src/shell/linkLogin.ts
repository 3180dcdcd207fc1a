// Logs in from the link that `fanfold serve` prints.

import { send } from "../api/client";
import { setToken } from "../api/token";
import type { Login } from "../api/types";

/** Returns why the link did not work, if it did not. */
export async function logInFromLink(): Promise<Error | null> {
  const fragment = new URLSearchParams(location.hash.slice(1));
  const token = fragment.get("token");
  const code = fragment.get("code");
  if (!token && !code) return null;
  history.replaceState(null, "", location.pathname + location.search);
  try {
    setToken(token || (await send<Login>("POST", "/login", { code })).token);
    return null;
  } catch (error) {
    return error as Error;
  }
}
