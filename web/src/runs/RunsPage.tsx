// Lists the runs, by workflow and status.

import { Play } from "lucide-react";
import { Link, useLocation, useSearchParams } from "wouter";
import { type Query, withQuery } from "../api/client";
import { useMayOperate, useRows, useWorkflows } from "../api/queries";
import type { RunHeading, Status } from "../api/types";
import { runUrl } from "../run/view";
import { moment } from "../ui/format";
import { Paged } from "../ui/Paged";
import { StateBadge } from "../ui/State";

const STATUSES: Status[] = ["running", "waiting", "succeeded", "failed", "cancelled", "interrupted"];
const REFRESH_MS = 2000;

export function RunsPage() {
  const [search] = useSearchParams();
  const [, navigate] = useLocation();
  const filter = { workflow: search.get("workflow") ?? "", status: search.get("status") ?? "" };
  const runs = useRows<RunHeading>("/api/runs", "runs", filter, REFRESH_MS);
  const served = useWorkflows().data?.workflows.map(({ run_name }) => run_name) ?? [];
  const workflows = new Set([...served, ...(runs.data ?? []).map((run) => run.workflow), filter.workflow]);
  const narrow = (change: Query) => navigate(withQuery("/runs", { ...filter, ...change }));

  return (
    <main className="sheet">
      <title>Runs · fanfold</title>
      <div className="row">
        <h1>Runs</h1>
        <span className="push" />
        <Filter
          label="Workflow"
          value={filter.workflow}
          choices={[...workflows].filter(Boolean).toSorted()}
          onChange={(workflow) => narrow({ workflow })}
        />
        <Filter label="Status" value={filter.status} choices={STATUSES} onChange={(status) => narrow({ status })} />
        {useMayOperate() && (
          <Link className="button primary" href={withQuery("/start", { workflow: filter.workflow })}>
            <Play /> Start a run
          </Link>
        )}
      </div>
      <Paged rows={runs} empty={filter.workflow || filter.status ? "No run matches." : "There are no runs yet."}>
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

function RunTable({ runs }: { runs: RunHeading[] }) {
  return (
    <div className="table-frame">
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
              </td>
              <td className="quiet">{moment(run.created)}</td>
              <td className="quiet">{moment(run.updated)}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
