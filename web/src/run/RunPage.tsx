// One run: its heading and actions, a main view, and a panel of details.

import { Link } from "wouter";
import { Refusal, withQuery } from "../api/client";
import { duration, moment } from "../ui/format";
import { Problem } from "../ui/Problem";
import { StateBadge } from "../ui/State";
import { useHold } from "../ui/useHold";
import { RunContext, useRun } from "./context";
import { NodeTable } from "./NodeTable";
import { layoutOf } from "./offers";
import { Panel } from "./Panel";
import { secondsDriven } from "./progress";
import { useGraph } from "./queries";
import { RunActions } from "./RunActions";
import { RunGraph } from "./RunGraph";
import { SearchForm } from "./Search";
import { TimelineView } from "./TimelineView";
import { useLiveRun } from "./useLiveRun";
import { useNow } from "./useNow";

const TABS = [
  { tab: undefined, name: "Graph" },
  { tab: "timeline", name: "Timeline" },
  { tab: "nodes", name: "Nodes" },
];

export function RunPage({ id }: { id: string }) {
  const { live, error, reconnect } = useLiveRun(id);
  const holding = useHold(live && layoutOf(live.run));
  if (!live) {
    return <main className="sheet">{error ? <Problem error={error} /> : <p className="empty">Loading…</p>}</main>;
  }
  return (
    <RunContext value={{ ...live, ...holding, isLost: error !== null, reconnect }}>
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
  const now = useNow();
  return (
    <div className="run-heading">
      <title>{`${run.workflow} (${run.status}) · fanfold`}</title>
      <div>
        <div className="row">
          <h1 title={run.workflow}>
            <Link href={withQuery("/runs", { workflow: run.workflow })}>{run.workflow}</Link>
          </h1>
          <span role="status" aria-label="Run status">
            <StateBadge state={run.status} />
          </span>
        </div>
        <p className="quiet">
          <span className="mono">{run.id}</span> · started {moment(run.created)} · ran for{" "}
          {duration(secondsDriven(run, now))}
          {run.tries.length > 1 && ` · try ${run.tries.length}`}
        </p>
      </div>
      <RunActions />
    </div>
  );
}

function Body() {
  const { run, view, changed } = useRun();
  const { data: graph, error } = useGraph(run);
  return (
    <div className="run-body">
      <div className="stage">
        <div className="stage-bar">
          <nav className="tabs" aria-label="Views of the run">
            {TABS.map(({ tab, name }) => (
              <Link key={name} href={changed({ tab })} aria-current={view.tab === tab ? "page" : undefined}>
                {name}
              </Link>
            ))}
          </nav>
          <SearchForm />
        </div>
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
