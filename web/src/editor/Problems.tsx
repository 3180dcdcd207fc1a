// Shows what the check has found.

import { CircleAlert, CircleCheck, TriangleAlert } from "lucide-react";
import type { Problem } from "../api/editing";

const MOST_LISTED = 100;

export const describe = ({ message, fix }: Problem) => (fix ? `${message}; ${fix}` : message);

export function severityOf(problems: Problem[]) {
  if (!problems.length) return undefined;
  return problems.every((problem) => problem.is_warning) ? "warning" : "error";
}

export function ProblemIcon({ problems }: { problems: Problem[] }) {
  const severity = severityOf(problems);
  const Icon = severity === "warning" ? TriangleAlert : CircleAlert;
  return severity ? <Icon role="img" aria-label={severity} data-severity={severity} className="problem-icon" /> : null;
}

export function ProblemNotes({ problems }: { problems: Problem[] }) {
  return problems.map((problem, place) => (
    <p key={place} className={problem.is_warning ? "notice" : "problem"}>
      {describe(problem)}
    </p>
  ));
}

export function ProblemList({ problems, onChoose }: { problems: Problem[]; onChoose: (problem: Problem) => void }) {
  return (
    <section className="problem-list" aria-label="Problems">
      {!problems.length && (
        <p className="row quiet">
          <CircleCheck className="state-icon" data-state="done" /> No problems
        </p>
      )}
      {problems.slice(0, MOST_LISTED).map((problem, place) => (
        <button key={place} onClick={() => onChoose(problem)}>
          <ProblemIcon problems={[problem]} />
          <span>{describe(problem)}</span>
          {problem.line && <small className="push">line {problem.line}</small>}
        </button>
      ))}
      {problems.length > MOST_LISTED && <p className="quiet">and {problems.length - MOST_LISTED} more</p>}
    </section>
  );
}
