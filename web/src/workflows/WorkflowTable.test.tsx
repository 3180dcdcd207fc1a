import { renderToStaticMarkup } from "react-dom/server";
import { expect, test, vi } from "vitest";
import { Router } from "wouter";
import type { ListedWorkflow, Schedule } from "../api/listings";
import { WorkflowTable } from "./WorkflowTable";

vi.mock("../editor/unsaved", () => ({ keptVersions: () => [] }));

function shown(missed: Schedule["missed"]) {
  const last = { time: "2030-01-02T02:00:00+01:00", run: "second" };
  const schedule = { cron: "0 2 * * *", timezone: "Europe/Oslo", next: null, last, missed };
  const table = <WorkflowTable workflows={[{ name: "nightly", schedule } as ListedWorkflow]} />;
  return renderToStaticMarkup(<Router ssrPath="/">{table}</Router>);
}

test("a schedule leads to its last run", () => {
  expect(shown(null)).toMatch(/Last: <a href="\/runs\/second"><time[^>]*2030-01-02/);
});

test.each([
  ["2030-01-03", "failed", "problem", "Failed to start"],
  ["2030-01-03", "skipped", "notice", "Skipped"],
  ["2030-01-01", "failed", "quiet", "Failed to start"],
] as const)("a start on %s that is %s stands out only until a later one", (day, status, look, words) => {
  const markup = shown({ time: `${day}T02:00:00+01:00`, status, reason: "why" });
  expect(markup).toMatch(new RegExp(`class="${look}">${words} on <time.*</time>: why`));
});
