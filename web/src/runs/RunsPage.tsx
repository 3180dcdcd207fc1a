// Lists the runs, by id, workflow, status and day.

import { Play } from "lucide-react";
import { Link, useLocation, useSearchParams } from "wouter";
import { type Query, withQuery } from "../api/client";
import type { ListedRun, WorkflowNames } from "../api/listings";
import { useAnswer, useMayOperate, useRows } from "../api/queries";
import type { Status } from "../api/types";
import { runUrl } from "../run/view";
import { Moment } from "../ui/Moment";
import { Paged } from "../ui/Paged";
import { StateBadge } from "../ui/State";
import { startOfDay } from "./days";

const STATUSES: Status[] = ["running", "waiting", "succeeded", "failed", "cancelled", "interrupted"];
const REFRESH_MS = 2000;

export function RunsPage() {
  const [search] = useSearchParams();
  const [, navigate] = useLocation();
  const { id = "", workflow = "", status = "", from = "", to = "" } = Object.fromEntries(search);
  const filter = { id, workflow, status, from, to };
  const query = { id: id.trim(), workflow, status, since: startOfDay(from), before: startOfDay(to, 1) };
  const runs = useRows<ListedRun>("/api/runs", "runs", query, REFRESH_MS);
  const known = useAnswer<WorkflowNames>("/api/workflow-names").data?.names ?? [];
  const workflows = new Set([...known, ...(runs.data ?? []).map((run) => run.workflow), workflow]);
  const narrow = (change: Query, replace = false) =>
    navigate(withQuery("/runs", { ...filter, ...change }), { replace });
  // What is typed adds no entry to the history for each key.
  const typed = (name: keyof typeof filter) => ({
    value: filter[name],
    onChange: (event: { target: HTMLInputElement }) => narrow({ [name]: event.target.value }, true),
  });

  return (
    <main className="sheet">
      <title>Runs · fanfold</title>
      <div className="row">
        <h1>Runs</h1>
        {useMayOperate() && (
          <Link className="button primary push" href={withQuery("/start", { named: workflow })}>
            <Play /> Start a run
          </Link>
        )}
      </div>
      <div className="row filters" role="search">
        <input type="search" aria-label="Search by id" placeholder="Search by id" {...typed("id")} />
        <Filter
          label="Workflow"
          value={workflow}
          choices={[...workflows].filter(Boolean).toSorted()}
          onChange={(chosen) => narrow({ workflow: chosen })}
        />
        <Filter label="Status" value={status} choices={STATUSES} onChange={(chosen) => narrow({ status: chosen })} />
        <label>
          From <input type="date" max="9999-12-31" {...typed("from")} />
        </label>
        <label>
          Until <input type="date" max="9999-12-31" {...typed("to")} />
        </label>
      </div>
      <Paged rows={runs} empty={Object.values(query).some(Boolean) ? "No run matches." : "There are no runs yet."}>
        {(rows) => <RunTable runs={rows} />}
      </Paged>
    </main>
  );
}

function Filter(props: { label: string; value: string; choices: string[]; onChange: (value: string) => void }) {
  return (
    <select aria-label={props.label} value={props.value} onChange={(event) => props.onChange(event.target.value)}>
      <option value="">Any {props.label.toLowerCase()}</option>
      {props.choices.map((choice) => (
        <option key={choice} value={choice}>
          {choice}
        </option>
      ))}
    </select>
  );
}

function RunTable({ runs }: { runs: ListedRun[] }) {
  return (
    <div className="table-frame listing">
      <table>
        <thead>
          <tr>
            <th>Run</th>
            <th>Workflow</th>
            <th>Status</th>
            <th>Started</th>
            <th>Last change</th>
          </tr>
        </thead>
        <tbody>
          {runs.map((run) => (
            <tr key={run.id}>
              <td>
                <Link className="mono cover" href={runUrl(run.id)}>
                  {run.id}
                </Link>
              </td>
              <td>{run.workflow}</td>
              <td>
                <StateBadge state={run.status} />
                {run.wake_at && (
                  <small>
                    Parked until <Moment time={run.wake_at} />
                  </small>
                )}
              </td>
              <td className="quiet" data-label="Started">
                <Moment time={run.created} />
              </td>
              <td className="quiet" data-label="Last change">
                <Moment time={run.updated} />
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
