// Chooses a workflow and starts a run of it.

import { useLocation, useSearchParams } from "wouter";
import { withQuery } from "../api/client";
import { useRole, useWorkflows } from "../api/queries";
import { runUrl } from "../run/view";
import { Problem } from "../ui/Problem";
import { StartForm } from "./StartForm";

export function StartPage() {
  const [search] = useSearchParams();
  const [, navigate] = useLocation();
  const { data, error } = useWorkflows();
  const wanted = search.get("workflow");
  const workflows = data?.workflows ?? [];
  const workflow =
    workflows.find(({ name }) => name === wanted) ??
    workflows.find(({ run_name }) => run_name === wanted) ??
    workflows[0];

  return (
    <main className="sheet narrow">
      <title>Start a run · fanfold</title>
      <h1>Start a run</h1>
      <Problem error={error} />
      {useRole() === "viewer" && <p className="notice">A viewer cannot start runs.</p>}
      {data && !workflow && <p className="empty">The served folder has no workflow files.</p>}
      {data && workflow && (
        <div className="card form">
          <div className="field">
            <label htmlFor="workflow">Workflow</label>
            <select
              id="workflow"
              value={workflow.name}
              onChange={(event) => navigate(withQuery("/start", { workflow: event.target.value }), { replace: true })}
            >
              {data.workflows.map(({ name }) => (
                <option key={name} value={name}>
                  {name}
                </option>
              ))}
            </select>
            {workflow.description && <small>{workflow.description}</small>}
          </div>
          {workflow.error ? (
            <pre className="problem">{workflow.error}</pre>
          ) : (
            <StartForm key={workflow.name} workflow={workflow} onStarted={(id) => navigate(runUrl(id))} />
          )}
        </div>
      )}
    </main>
  );
}
