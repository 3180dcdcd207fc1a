// Chooses a workflow and starts a run of it.

import { Redirect, useLocation, useSearchParams } from "wouter";
import { withQuery } from "../api/client";
import { useRole, useWorkflows } from "../api/queries";
import { runUrl } from "../run/view";
import { Problem } from "../ui/Problem";
import { StartForm } from "./StartForm";

const startUrl = (workflow: string) => withQuery("/start", { workflow });

/** In the URL, `workflow` is a file's stem, and `named` is what a workflow's runs are listed under. */
export function StartPage() {
  const { workflow: stem, named } = Object.fromEntries(useSearchParams()[0]);
  const [, navigate] = useLocation();
  const { data, error } = useWorkflows();
  const role = useRole();
  const workflows = data?.workflows ?? [];
  const workflow = workflows.find(({ name }) => name === stem);
  const meant = named ? workflows.filter(({ run_name }) => run_name === named) : workflows.slice(0, 1);
  // The choice goes into the URL, so that a change in the folder cannot put another in its place.
  if (!stem && meant.length === 1) return <Redirect to={startUrl(meant[0]!.name)} replace />;

  return (
    <main className="sheet narrow">
      <title>Start a run · fanfold</title>
      <h1>Start a run</h1>
      <Problem error={error} />
      {role === "viewer" && <p className="notice">A viewer cannot start runs.</p>}
      {data && !workflow && (stem || named) && (
        <p className="notice" role="alert">
          {stem || !meant.length
            ? `“${stem || named}” is not in the served folder, so it cannot be started here.`
            : `Several files are named “${named}”: ${meant.map(({ name }) => name).join(", ")}. Choose one.`}
        </p>
      )}
      {data && !workflows.length && <p className="empty">The served folder has no workflow files.</p>}
      {workflows.length > 0 && (
        <div className="card form">
          <div className="field">
            <label htmlFor="workflow">Workflow</label>
            <select
              id="workflow"
              value={workflow?.name ?? ""}
              onChange={(event) => navigate(startUrl(event.target.value), { replace: true })}
            >
              {!workflow && <option value="">Choose…</option>}
              {workflows.map(({ name }) => (
                <option key={name} value={name}>
                  {name}
                </option>
              ))}
            </select>
            {workflow?.description && <small>{workflow.description}</small>}
          </div>
          {workflow?.error && <pre className="problem">{workflow.error}</pre>}
          {workflow && !workflow.error && (
            <StartForm key={workflow.name} workflow={workflow} onStarted={(id) => navigate(runUrl(id))} />
          )}
        </div>
      )}
    </main>
  );
}
