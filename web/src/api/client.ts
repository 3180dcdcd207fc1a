// Sends requests to the server, and turns its refusals and its silence into errors.

import { doubtConnection, getConnection } from "./connection";
import { parseJson } from "./json";
import { dropRefused, getToken } from "./token";
import type { ApiError, Me } from "./types";

export type Query = Record<string, string | number | boolean | null | undefined>;

const SILENCE = "The server does not answer. Is fanfold serve still running?";
const SHORT_MS = 5000;
const READING_MS = 30_000;
/** Starting a run imports its code, and a dry run goes through every recorded step. */
const ACTING_MS = 120_000;

/** The server has said no. */
export class Refusal extends Error {
  readonly time = performance.now();

  constructor(
    readonly status: number,
    message: string,
    readonly body: unknown,
  ) {
    super(message);
  }
}

/** Nothing came back from fanfold itself, so it may or may not have done what was asked. */
export class Unreachable extends Error {
  readonly time = performance.now();
}

/** Whether the same request may work later. */
export const isPassing = (error: unknown): error is Unreachable | Refusal =>
  error instanceof Unreachable || (error instanceof Refusal && error.status === 503);

export function withQuery(path: string, query: Query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined && value !== "");
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return search ? `${path}?${search}` : path;
}

export const runPath = (id: string, rest = "") => `/api/runs/${encodeURIComponent(id)}${rest}`;

export const workflowPath = (name: string) => `/api/workflows/${encodeURIComponent(name)}`;

interface Options extends RequestInit {
  token?: string | null;
  patienceMs?: number;
}

/** The time limit ends when the answer begins, so its body may be a stream. */
export const request = (path: string, options: Options = {}) => exchange(path, options, async (response) => response);

export const get = <Answer>(path: string, query?: Query, signal?: AbortSignal) =>
  exchange(withQuery(path, query), { signal }, readJson<Answer>);

/** A `body` that is text is JSON already, and is sent as it is written. */
export function send<Answer>(method: "POST" | "PUT", path: string, body: object | string = {}, options: Options = {}) {
  const headers = { "Content-Type": "application/json" };
  const text = typeof body === "string" ? body : JSON.stringify(body);
  return exchange(path, { method, headers, body: text, patienceMs: ACTING_MS, ...options }, readJson<Answer>);
}

/** The server needs no time for this, so it also tells a busy server from one that has stopped. */
export const askRole = (token = getToken()) => exchange("/api/me", { token, patienceMs: SHORT_MS }, readJson<Me>);

const readJson = async <Answer>(response: Response) => parseJson<Answer>(await response.text());

async function exchange<Answer>(path: string, options: Options, read: (response: Response) => Promise<Answer>) {
  const { token = getToken(), patienceMs = READING_MS, ...init } = options;
  const headers = new Headers(init.headers);
  if (token) headers.set("Authorization", `Bearer ${token}`);
  const limit = timeLimit(patienceMs, init.signal);
  try {
    const response = await fetch(path, { ...init, headers, signal: limit.signal });
    const isPage = response.headers.get("Content-Type")?.startsWith("text/html");
    if (response.ok && !isPage) return await read(response);
    throw await failureOf(response);
  } catch (error) {
    if (error instanceof Refusal && error.status === 401) dropRefused(token);
    if (error instanceof Refusal || init.signal?.aborted) throw error;
    doubtConnection();
    throw error instanceof Unreachable ? error : new Unreachable(SILENCE, { cause: error });
  } finally {
    limit.end();
  }
}

/** A request is given long only while the server shows other signs of life. */
function timeLimit(patienceMs: number, callers?: AbortSignal | null) {
  const stop = new AbortController();
  callers?.throwIfAborted();
  callers?.addEventListener("abort", () => stop.abort());
  let waitedMs = 0;
  const timer = setInterval(() => {
    waitedMs += SHORT_MS;
    if (waitedMs >= patienceMs || getConnection().isLost) stop.abort();
  }, SHORT_MS);
  return { signal: stop.signal, end: () => clearInterval(timer) };
}

/** What a proxy answers in the server's place says nothing about the request, unless it is that it is too large. */
async function failureOf(response: Response) {
  const { status } = response;
  const body: Partial<ApiError> | null = await response.json().catch(() => null);
  const isOwn = body?.error?.type && status !== 502 && status !== 504;
  if (isOwn) return new Refusal(status, body.error!.message, body);
  if (status === 413) return new Refusal(status, "This is too large for the proxy in front of the server.", null);
  return new Unreachable(`${SILENCE} Something else answered in its place, with status ${status}.`);
}
