// The form that starts a run, made from the workflow's inputs.

import { useMutation, useQueryClient } from "@tanstack/react-query";
import { Play } from "lucide-react";
import { type MouseEvent, type SubmitEvent, useRef, useState } from "react";
import { flushSync } from "react-dom";
import { Link } from "wouter";
import { Refusal, send } from "../api/client";
import { useMayOperate } from "../api/queries";
import type { Outcome, WorkflowSummary } from "../api/types";
import { runUrl } from "../run/view";
import { Problem } from "../ui/Problem";
import { InputField } from "./InputField";
import { describeInput, type Input, LIMIT, RUN_ID, shownText, WHOLE_INPUT } from "./inputs";
import { findProblems, type Problems, requestOf } from "./starting";
import { freshStart, useDraft } from "./useDraft";

/** A run can start between two quick presses of Enter. */
const DOUBLE_PRESS_MS = 700;

interface Props {
  workflow: Pick<WorkflowSummary, "name" | "inputs">;
  onStarted: (id: string) => void;
  /** Makes it a run from the editor, which saves first and keeps a sample of each node's output. */
  trial?: { save: () => Promise<void> };
}

export function StartForm({ workflow, onStarted, trial }: Props) {
  const mayOperate = useMayOperate();
  const cache = useQueryClient();
  const element = useRef<HTMLFormElement>(null);
  const press = useRef({ time: -Infinity, isPending: false });
  const [draft, setDraft] = useDraft(`${trial ? "trial" : "run"}.${workflow.name}`);
  const [problems, setProblems] = useState<Problems>({});
  const [earlierRun, setEarlierRun] = useState<string>();
  const declared = Object.entries(workflow.inputs).map(([name, schema]) => describeInput(name, schema));
  const textOf = (input: Input) => shownText(input, draft.texts[input.key]);
  const change = (part: Partial<typeof draft>) => setDraft((before) => ({ ...before, ...part }));

  function report(found: Problems) {
    flushSync(() => setProblems(found));
    const wrong = [...(element.current?.querySelectorAll<HTMLElement>("[aria-invalid=true]") ?? [])];
    for (const field of wrong) field.closest("details")?.setAttribute("open", "");
    wrong[0]?.focus();
    wrong[0]?.parentElement?.scrollIntoView({ block: "nearest" });
  }

  /** Gives the run's id, or nothing if the form now says why there is none. */
  async function tryToStart() {
    const form = { workflow: workflow.name, declared, textOf };
    setEarlierRun(undefined);
    await trial?.save();
    const found = await findProblems(form);
    report(found);
    if (Object.keys(found).length) {
      // The file may have gained an input that has no field yet.
      return void cache.invalidateQueries({ queryKey: ["/api/workflows"] });
    }
    change({ isInDoubt: true });
    try {
      const { id } = await send<Outcome>("POST", "/api/runs", requestOf(form, draft.runId, !!trial));
      change(freshStart());
      return id;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      change({ isInDoubt: draft.isInDoubt });
      if (error.status !== 409) throw error;
      if (textOf(RUN_ID).trim()) return report({ [RUN_ID.key]: "Another run has this id. Choose another." });
      setEarlierRun(draft.runId);
      change(freshStart());
    }
  }

  const start = useMutation({ mutationFn: tryToStart });

  function submit(event: SubmitEvent) {
    event.preventDefault();
    const last = press.current;
    const isRepeat = last.isPending || event.timeStamp - last.time < DOUBLE_PRESS_MS;
    last.time = event.timeStamp;
    if (isRepeat || !mayOperate) return;
    last.isPending = true;
    start.mutate(undefined, {
      onSuccess: (id) => id && onStarted(id),
      onSettled(_id, error) {
        last.isPending = false;
        if (error) last.time = -Infinity;
      },
    });
  }

  /** The browser counts clicks itself. One that is made by a key has a count of 0. */
  function click(event: MouseEvent) {
    if (event.detail > 1) event.preventDefault();
    if (event.detail === 1) press.current.time = -Infinity;
  }

  function type(input: Input, text: string) {
    press.current.time = -Infinity;
    setDraft((before) => ({ ...before, texts: { ...before.texts, [input.key]: text } }));
    setProblems((before) => ({ ...before, [input.key]: undefined }));
  }

  const field = (input: Input) => (
    <InputField
      key={input.key}
      input={input}
      text={textOf(input)}
      problem={problems[input.key]}
      onChange={(text) => type(input, text)}
    />
  );
  return (
    <form ref={element} className="form" noValidate onSubmit={submit}>
      {(declared.length ? declared : [WHOLE_INPUT]).map(field)}
      {trial ? (
        field(LIMIT)
      ) : (
        <details>
          <summary>Options</summary>
          <div className="form">{[RUN_ID, LIMIT].map(field)}</div>
        </details>
      )}
      <Problem error={start.error} />
      {draft.isInDoubt && !start.isPending && (
        <p className="notice">No reply came, so the run may have started. Trying again will not start a second one.</p>
      )}
      {earlierRun && (
        <p className="notice" role="alert">
          Your earlier try did start <Link href={runUrl(earlierRun)}>a run</Link>, without what has changed since. Try
          again if you want another.
        </p>
      )}
      <div className="row">
        <button className="primary" disabled={!mayOperate || start.isPending} onClick={click}>
          <Play /> {trial ? "Save and run" : "Start"}
        </button>
      </div>
    </form>
  );
}
