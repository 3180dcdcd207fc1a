// Hooks that read from the API and cache its answers.

import { QueryClient, useInfiniteQuery, useQuery } from "@tanstack/react-query";
import { get, type Query, Refusal } from "./client";
import type { Me, Page, WorkflowSummary } from "./types";

export function createCache() {
  // The server is often on this machine, so whether the browser is online says nothing.
  const networkMode = "always";
  const retry = (failures: number, error: Error) => !(error instanceof Refusal) && failures < 2;
  return new QueryClient({ defaultOptions: { queries: { networkMode, retry }, mutations: { networkMode } } });
}

/** The first part of every key is the path, which is how a run's answers are found when it changes. */
export function useAnswer<Answer>(path: string, query?: Query) {
  return useQuery({ queryKey: [path, query], queryFn: ({ signal }) => get<Answer>(path, query, signal) });
}

export function useRows<Row>(path: string, name: string, query: Query, refetchInterval?: number) {
  return useInfiniteQuery({
    queryKey: [path, query, "pages"],
    queryFn: ({ pageParam, signal }) => get<Page<string, Row>>(path, { limit: 50, ...query, after: pageParam }, signal),
    initialPageParam: null as string | null,
    getNextPageParam: (page) => page.next,
    select: ({ pages }) => pages.flatMap((page) => page[name] ?? []),
    refetchInterval,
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

export const useWorkflows = () => useAnswer<{ workflows: WorkflowSummary[] }>("/api/workflows");
