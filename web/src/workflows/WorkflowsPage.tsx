// Lists the served folder's workflows, and starts a new one.

import { useMutation } from "@tanstack/react-query";
import { Plus } from "lucide-react";
import { useState } from "react";
import { useLocation } from "wouter";
import type { Example } from "../api/editing";
import { useAnswer, useRole, useWorkflows } from "../api/queries";
import { StrandedWork } from "../editor/StrandedWork";
import { setAsideFormer } from "../editor/unsaved";
import { Problem } from "../ui/Problem";
import { createFile, editorUrl } from "./files";
import { WorkflowTable } from "./WorkflowTable";

const EMPTY: Example = { name: "Empty", description: "A blank canvas.", text: "nodes:\n" };

const REFRESH_MS = 5000;

export function WorkflowsPage() {
  const { data, error } = useWorkflows(REFRESH_MS);
  const role = useRole();
  const [isAdding, setAdding] = useState(false);
  return (
    <main className="sheet">
      <title>Workflows · fanfold</title>
      <div className="row">
        <h1>Workflows</h1>
        {role === "editor" && !isAdding && (
          <button className="primary push" onClick={() => setAdding(true)}>
            <Plus /> New workflow
          </button>
        )}
        {role && role !== "editor" && <span className="quiet push">Changing a workflow takes the editor role.</span>}
      </div>
      {isAdding && <NewWorkflow onCancel={() => setAdding(false)} />}
      <Problem error={error} />
      {data?.workflows.length === 0 && <p className="empty">The served folder has no workflow files yet.</p>}
      {data && <WorkflowTable workflows={data.workflows} />}
      {data && role === "editor" && <StrandedWork workflows={data.workflows} />}
    </main>
  );
}

function NewWorkflow({ onCancel }: { onCancel: () => void }) {
  const [, navigate] = useLocation();
  const examples = useAnswer<{ examples: Example[] }>("/api/examples");
  const starts = [EMPTY, ...(examples.data?.examples ?? [])];
  const create = useMutation({
    async mutationFn(form: FormData) {
      const name = (form.get("name") as string).trim();
      await createFile(name, starts[Number(form.get("start"))]!.text);
      return name;
    },
    onSuccess: (name) => {
      setAsideFormer(name);
      navigate(editorUrl(name));
    },
  });
  return (
    <form
      className="card form"
      onSubmit={(event) => {
        event.preventDefault();
        create.mutate(new FormData(event.currentTarget));
      }}
    >
      <label className="field">
        Name
        <input
          name="name"
          required
          pattern="[^\/\\]*[^\/\\\s][^\/\\]*"
          title="A file's name, with no slash"
          placeholder="my_workflow"
        />
      </label>
      <div className="starts" role="radiogroup" aria-label="Start from">
        {starts.map(({ name, description }, place) => (
          <label key={name}>
            <input type="radio" name="start" value={place} defaultChecked={!place} />
            {name}
            <small>{description}</small>
          </label>
        ))}
      </div>
      <Problem error={create.error ?? examples.error} />
      <div className="row">
        <button className="primary" disabled={create.isPending}>
          Create
        </button>
        <button type="button" onClick={onCancel}>
          Cancel
        </button>
      </div>
    </form>
  );
}
