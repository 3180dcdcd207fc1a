import { expect, test } from "vitest";
import "./groupBy.test-support";
import type { Problem } from "../api/editing";
import { locate } from "./elements";
import { draw } from "./model/drawing";

test.each([
  ["a -> b -> nowhere", "there is no node 'nowhere'", ["b.main nowhere.arrive 1"]],
  ["a, nowhere -> b", "there is no node 'nowhere'", ["nowhere.main b.arrive 1"]],
  ["a -> b -> ", "a node's id is missing", []],
  ["a -> b.odd -> c", "'b' has no output port 'odd'", ["b.odd c.arrive 1"]],
])("in %s, no healthy edge is marked", (chain, message, marked) => {
  const drawing = draw({ nodes: { a: {}, b: {}, c: {} }, edges: [chain] });
  expect([...locate([{ message, edge: 0, node: null } as Problem], drawing).keys()]).toEqual(marked);
});
