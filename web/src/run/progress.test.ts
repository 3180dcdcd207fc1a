import { expect, test } from "vitest";

import type { NodeProgress, RunReport, Status } from "../api/types";
import { layoutOf, offersOf } from "./offers";
import { countsOf, extentOf, failuresInside, secondsDriven, stateOf, stateOfStep } from "./progress";

const ZEROS = { done: 0, running: 0, waiting: 0, failed: 0, skipped: 0, cancelled: 0, unopened: 0, asking: 0 };
const nodeWith = (fields: Partial<NodeProgress>) =>
  ({ node: "each", type: "for_each", ...ZEROS, total: null, estimate: null, ...fields }) as NodeProgress;
const runWith = (status: Status, fields: object = {}) =>
  ({ status, nodes: [], causes: [], tries: [], handled: 0, tolerated: 0, ...fields }) as unknown as RunReport;

const CUT = { done: 1982, total: 1982, has_more: true, is_partial: true };

test.each([
  ["cancelled", { ...CUT, estimate: 10_000 }, "unfinished", "1,982 of about 10,000"],
  ["interrupted", CUT, "unfinished", "1,982 ended, and more may be left"],
  ["running", CUT, "running", "1,982 of 1,982 items so far"],
  ["succeeded", CUT, "cancelled", "1,982 ended, and more may be left"],
  ["cancelled", { done: 20, cancelled: 80, total: 100, is_partial: true }, "unfinished", "20 of 100 items"],
  ["cancelled", { done: 5, total: 5 }, "done", "5 of 5 items"],
] as const)("in a %s run, %o is %s", (status, fields, state, extent) => {
  const [node, run] = [nodeWith(fields), runWith(status)];
  expect([stateOf(node, run), extentOf(node, run)]).toEqual([state, extent]);
});

test.each([
  ["running", { running: 5, waiting: 2 }, "2 running, 3 waiting, 2 queued"],
  ["waiting", { waiting: 7 }, "5 waiting, 2 queued"],
  ["interrupted", { waiting: 7 }, "5 unfinished, 2 queued"],
] as const)("in a %s run, only the items that have not begun are queued", (status, fields, expected) => {
  const counts = countsOf(nodeWith({ total: 7, unopened: 2, asking: 3, ...fields }), runWith(status));
  expect(counts.map(({ state, number }) => `${number} ${state}`).join(", ")).toBe(expected);
});

test("what was undone, reused or cached is no plain success", () => {
  const run = runWith("failed", { nodes: [nodeWith({ node: "book/undo", done: 2 })] });
  expect(stateOf(nodeWith({ node: "book", type: "python", done: 2 }), run)).toBe("undone");
  const steps = [{ is_undone: true }, { is_reused: true }, { attempt: 0 }, { attempt: 1 }];
  expect(steps.map((step) => stateOfStep({ status: "succeeded", ...step })).join()).toBe(
    "undone,reused,cached,succeeded",
  );
});

test("a sub-workflow counts the failures at any depth inside it", () => {
  const causes = ["sub/a", "sub/inner/b", "sub", "subway/a"].map((node) => ({ node, count: 2 }));
  expect(failuresInside(nodeWith({ node: "sub", type: "workflow" }), runWith("succeeded", { causes }))).toBe(4);
});

test("only a running run's time goes on", () => {
  const times = { driven_seconds: 3, updated: "1970-01-01T00:01:00Z" };
  expect([secondsDriven(runWith("running", times), 70), secondsDriven(runWith("waiting", times), 70)]).toEqual([13, 3]);
});

test("an undone run is retried and not resumed, and only another set of buttons is another layout", () => {
  const undone = runWith("cancelled", { error: { type: "Undone" } });
  expect(offersOf(undone)).toEqual({ retry: true, resume: false, cancel: false, undo: false });
  expect(layoutOf(runWith("running"))).toBe(layoutOf(runWith("waiting")));
  expect(layoutOf(runWith("running"))).not.toBe(layoutOf(runWith("cancelled")));
});
