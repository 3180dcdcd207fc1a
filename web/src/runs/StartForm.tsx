// The form that starts a run, made from the workflow's inputs.

import { useMutation } from "@tanstack/react-query";
import { Play } from "lucide-react";
import { send } from "../api/client";
import { useMayOperate } from "../api/queries";
import type { Outcome, WorkflowSummary } from "../api/types";
import { Problem } from "../ui/Problem";
import { InputField } from "./InputField";
import { describeInput, readInput } from "./inputs";

/** A workflow that declares no inputs may still be given any value. */
const WHOLE_INPUT = { ...describeInput("Input", { description: "Optional." }), isRequired: false };

export function StartForm({ workflow, onStarted }: { workflow: WorkflowSummary; onStarted: (id: string) => void }) {
  const mayOperate = useMayOperate();
  const declared = Object.entries(workflow.inputs).map(([name, schema]) => describeInput(name, schema));
  const fields = declared.length ? declared : [WHOLE_INPUT];

  const start = useMutation({
    mutationFn: async (form: FormData) => {
      const values = fields.map((field) => [field.name, readInput(field, form.get(`input.${field.name}`) as string)]);
      return send<Outcome>("POST", "/api/runs", {
        workflow: workflow.name,
        input: declared.length ? Object.fromEntries(values) : values[0]?.[1],
        id: (form.get("id") as string).trim() || undefined,
        limit: Number(form.get("limit")) || undefined,
      });
    },
    onSuccess: ({ id }) => onStarted(id),
  });

  return (
    <form
      className="form"
      onSubmit={(event) => {
        event.preventDefault();
        start.mutate(new FormData(event.currentTarget));
      }}
    >
      {fields.map((field) => (
        <InputField key={field.name} input={field} />
      ))}
      <details>
        <summary>Options</summary>
        <div className="form">
          <label className="field">
            Run id
            <input name="id" placeholder="Made for you" />
          </label>
          <label className="field">
            Only the first items
            <input name="limit" type="number" min={1} placeholder="All" />
          </label>
        </div>
      </details>
      <Problem error={start.error} />
      <div className="row">
        <button className="primary" disabled={!mayOperate || start.isPending}>
          <Play /> Start
        </button>
      </div>
    </form>
  );
}
