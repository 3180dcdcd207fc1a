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

interface Props {
  workflow: Pick<WorkflowSummary, "name" | "inputs">;
  onStarted: (id: string) => void;
  /** Makes it a run from the editor, which saves first and keeps a sample of each node's output. */
  trial?: { save: () => Promise<void> };
}

export function StartForm({ workflow, onStarted, trial }: Props) {
  const mayOperate = useMayOperate();
  const declared = Object.entries(workflow.inputs).map(([name, schema]) => describeInput(name, schema));
  const fields = declared.length ? declared : [WHOLE_INPUT];

  const start = useMutation({
    mutationFn: async (form: FormData) => {
      const values = fields.map((field) => [field.name, readInput(field, form.get(`input.${field.name}`) as string)]);
      await trial?.save();
      return send<Outcome>("POST", "/api/runs", {
        workflow: workflow.name,
        input: declared.length ? Object.fromEntries(values) : values[0]?.[1],
        id: (form.get("id") as string | null)?.trim() || undefined,
        limit: Number(form.get("limit")) || undefined,
        sample: trial && true,
      });
    },
    onSuccess: ({ id }) => onStarted(id),
  });

  const limit = (
    <label className="field">
      Only the first items
      <input name="limit" type="number" min={1} placeholder="All" />
    </label>
  );
  return (
    <form
      className="form"
      onSubmit={(event) => {
        event.preventDefault();
        start.mutate(new FormData(event.currentTarget));
      }}
    >
      {fields.map((field) => (
        <InputField key={`${field.name} ${field.kind} ${field.initial}`} input={field} />
      ))}
      {trial ? (
        limit
      ) : (
        <details>
          <summary>Options</summary>
          <div className="form">
            <label className="field">
              Run id
              <input name="id" placeholder="Made for you" />
            </label>
            {limit}
          </div>
        </details>
      )}
      <Problem error={start.error} />
      <div className="row">
        <button className="primary" disabled={!mayOperate || start.isPending}>
          <Play /> {trial ? "Save and run" : "Start"}
        </button>
      </div>
    </form>
  );
}
