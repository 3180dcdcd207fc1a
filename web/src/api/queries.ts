// Hooks that read from the API and cache its answers.

import { QueryClient, useInfiniteQuery, useQuery } from "@tanstack/react-query";
import { get, isPassing, type Query, Unreachable } from "./client";
import { getConnection } from "./connection";
import type { ListedWorkflow } from "./listings";
import type { Me, Page } from "./types";

const RETRY_MS = 3000;

export function createCache() {
  // The server is often on this machine, so whether the browser is online says nothing.
  const networkMode = "always";
  const retry = (failures: number, error: Error) =>
    error instanceof Unreachable && !getConnection().isLost && failures < 2;
  const refetchInterval = ({ state }: { state: { error: Error | null } }) => isPassing(state.error) && RETRY_MS;
  return new QueryClient({
    defaultOptions: { queries: { networkMode, retry, refetchInterval }, mutations: { networkMode } },
  });
}

/** Even an undefined interval would take the place of the default. */
const every = (refetchInterval?: number) => (refetchInterval ? { refetchInterval } : {});

/** The first part of every key is the path, which is how a run's answers are found when it changes. */
export function useAnswer<Answer>(path: string, query?: Query, refreshMs?: number) {
  return useQuery({
    queryKey: [path, query],
    queryFn: ({ signal }) => get<Answer>(path, query, signal),
    ...every(refreshMs),
  });
}

export function useRows<Row>(path: string, name: string, query: Query, refreshMs?: number) {
  return useInfiniteQuery({
    queryKey: [path, query, "pages"],
    queryFn: ({ pageParam, signal }) => get<Page<string, Row>>(path, { limit: 50, ...query, after: pageParam }, signal),
    initialPageParam: null as string | null,
    getNextPageParam: (page) => page.next,
    select: ({ pages }) => pages.flatMap((page) => page[name] ?? []),
    ...every(refreshMs),
  });
}

export type Rows<Row> = ReturnType<typeof useRows<Row>>;

export function useRole() {
  return useQuery({ queryKey: ["/api/me"], queryFn: () => get<Me>("/api/me"), staleTime: Infinity }).data?.role;
}

export function useMayOperate() {
  const role = useRole();
  return role === "operator" || role === "editor";
}

export const useWorkflows = (refreshMs?: number) =>
  useAnswer<{ workflows: ListedWorkflow[] }>("/api/workflows", undefined, refreshMs);
