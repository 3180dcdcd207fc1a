// Logs in from the link that `fanfold serve` prints, or with a token. Only one that works replaces the one in use.

import { askRole, Refusal, send } from "../api/client";
import { isLoggingInAgain, setToken } from "../api/token";
import type { Login } from "../api/types";

const VIEW_KEY = "fanfold.view";
const OLD_LINK = "This link is no longer valid. Use the one that fanfold serve printed last, or enter a token.";

/** The printed link leads to the root, so the view that a tab was showing is not in it. */
export function rememberView() {
  if (location.pathname !== "/") sessionStorage.setItem(VIEW_KEY, location.pathname + location.search);
}

/** Returns why the link that opened the page did not work, if it did not. */
export async function logInFromLink() {
  const secret = secretIn(location.hash);
  if (!secret) return null;
  history.replaceState(null, "", location.pathname + location.search);
  return logIn(secret, OLD_LINK);
}

/** Returns why a typed token or link did not work, if it did not. */
export function logInWith(typed: string) {
  const text = typed.trim();
  const secret = /^https?:\/\//.test(text) && secretIn(text);
  return secret ? logIn(secret, OLD_LINK) : logIn({ token: text }, "The server does not know this token.");
}

type Secret = { token: string } | { code: string };

function secretIn(link: string): Secret | null {
  const { token, code } = Object.fromEntries(new URLSearchParams(link.split("#")[1]));
  if (token) return { token };
  return code ? { code } : null;
}

async function logIn(secret: Secret, ifRefused: string): Promise<Error | null> {
  try {
    const { token } = "token" in secret ? secret : await send<Login>("POST", "/login", secret, { token: null });
    await askRole(token);
    const view = sessionStorage.getItem(VIEW_KEY);
    if (isLoggingInAgain(token) && view && location.pathname === "/") history.replaceState(null, "", view);
    setToken(token);
    return null;
  } catch (error) {
    // A TypeError says that the text could not even be put in a header.
    const isWrong = error instanceof TypeError || (error instanceof Refusal && error.status === 401);
    return isWrong ? new Error(ifRefused) : (error as Error);
  }
}
