// Sends requests to the server, and turns its refusals into errors.

import { parseJson } from "./json";
import { getToken, setToken } from "./token";
import type { ApiError } from "./types";

export type Query = Record<string, string | number | boolean | null | undefined>;

export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
    readonly body: unknown,
  ) {
    super(message);
  }
}

export function withQuery(path: string, query: Query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined && value !== "");
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return search ? `${path}?${search}` : path;
}

export const runPath = (id: string, rest = "") => `/api/runs/${encodeURIComponent(id)}${rest}`;

export const workflowPath = (name: string) => `/api/workflows/${encodeURIComponent(name)}`;

export async function request(path: string, init: RequestInit = {}, token = getToken()) {
  const headers = new Headers(init.headers);
  if (token) headers.set("Authorization", `Bearer ${token}`);
  const response = await fetch(path, { ...init, headers }).catch((cause: unknown) => {
    throw new Error("The server does not answer. Is fanfold serve still running?", { cause });
  });
  if (response.ok) return response;
  if (response.status === 401 && token === getToken()) setToken(null);
  const body: Partial<ApiError> | null = await response.json().catch(() => null);
  throw new Refusal(
    response.status,
    body?.error?.message ?? `The server answered with status ${response.status}.`,
    body,
  );
}

export async function get<Answer>(path: string, query?: Query, signal?: AbortSignal) {
  const response = await request(withQuery(path, query), { signal });
  return parseJson<Answer>(await response.text());
}

export async function send<Answer>(method: "POST" | "PUT", path: string, body: object = {}) {
  const headers = { "Content-Type": "application/json" };
  const response = await request(path, { method, headers, body: JSON.stringify(body) });
  return parseJson<Answer>(await response.text());
}
