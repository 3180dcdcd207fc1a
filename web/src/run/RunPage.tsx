// One run: its heading and actions, a main view, and a panel of details.

import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Link } from "wouter";
import { get, Refusal, runPath, withQuery } from "../api/client";
import type { Graph } from "../api/types";
import { duration, moment } from "../ui/format";
import { Problem } from "../ui/Problem";
import { StateBadge } from "../ui/State";
import { RunContext, useRun } from "./context";
import { NodeTable } from "./NodeTable";
import { Panel } from "./Panel";
import { RunActions } from "./RunActions";
import { RunGraph } from "./RunGraph";
import { TimelineView } from "./TimelineView";
import { useLiveRun } from "./useLiveRun";

const TABS = [
  { tab: undefined, name: "Graph" },
  { tab: "timeline", name: "Timeline" },
  { tab: "nodes", name: "Nodes" },
];

export function RunPage({ id }: { id: string }) {
  const { live, error, reconnect } = useLiveRun(id);
  if (!live) {
    return <main className="sheet">{error ? <Problem error={error} /> : <p className="empty">Loading…</p>}</main>;
  }
  return (
    <RunContext value={{ ...live, reconnect }}>
      <main className="run-page">
        <Heading />
        {error && (
          <p className="notice" role="alert">
            {error instanceof Refusal ? error.message : "The connection to the server is lost. Trying again…"}
          </p>
        )}
        <Body />
      </main>
    </RunContext>
  );
}

function Heading() {
  const { run } = useRun();
  return (
    <div className="run-heading">
      <title>{`${run.workflow} (${run.status}) · fanfold`}</title>
      <div>
        <div className="row">
          <h1>
            <Link href={withQuery("/runs", { workflow: run.workflow })}>{run.workflow}</Link>
          </h1>
          <span role="status" aria-label="Run status">
            <StateBadge state={run.status} />
          </span>
        </div>
        <p className="quiet">
          <span className="mono">{run.id}</span> · started {moment(run.created)} · ran for{" "}
          {duration(run.driven_seconds)}
          {run.tries.length > 1 && ` · try ${run.tries.length}`}
        </p>
      </div>
      <RunActions />
    </div>
  );
}

function Body() {
  const { run, view, changed } = useRun();
  const { data: graph, error } = useQuery({
    // A node of a Flow's builder joins the report and the graph once it has failed.
    queryKey: ["graph", run.id, run.created, run.tries.length, run.nodes.length],
    placeholderData: keepPreviousData,
    queryFn: ({ signal }) => get<Graph>(runPath(run.id, "/graph"), {}, signal),
    staleTime: Infinity,
  });
  return (
    <div className="run-body">
      <div className="stage">
        <nav className="tabs" aria-label="Views of the run">
          {TABS.map(({ tab, name }) => (
            <Link key={name} href={changed({ tab })} aria-current={view.tab === tab ? "page" : undefined}>
              {name}
            </Link>
          ))}
        </nav>
        <div className="stage-view">
          {view.tab === "timeline" && <TimelineView />}
          {view.tab === "nodes" && <NodeTable />}
          {!view.tab && (graph ? <RunGraph graph={graph} /> : <Problem error={error} />)}
        </div>
      </div>
      <Panel graph={graph} />
    </div>
  );
}
