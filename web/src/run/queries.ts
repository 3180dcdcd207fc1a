// Reads what a run's report leaves out.

import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { get, type Query, request, runPath, send, withQuery } from "../api/client";
import type { Graph, RetryPlan, RunReport } from "../api/types";

export const getBlob = async (path: string, query?: Query, signal?: AbortSignal) =>
  (await request(withQuery(path, query), { signal })).blob();

export function useGraph(run: RunReport) {
  return useQuery({
    // A node of a Flow's builder joins the report and the graph once it has failed.
    queryKey: ["graph", run.id, run.created, run.tries.length, run.nodes.length],
    placeholderData: keepPreviousData,
    queryFn: ({ signal }) => get<Graph>(runPath(run.id, "/graph"), {}, signal),
    staleTime: Infinity,
  });
}

export function useRetryPlan(run: RunReport, retry: object) {
  return useQuery({
    queryKey: ["retry", run.id, run.updated, run.tries.length, retry],
    queryFn: () => send<RetryPlan>("POST", runPath(run.id, "/retry"), { ...retry, dry_run: true }),
    // The workflow file may be edited meanwhile, but a dry run of a large run is not cheap.
    staleTime: 30_000,
  });
}
