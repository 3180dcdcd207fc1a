import { expect, test } from "vitest";
import "../groupBy.test-support";
import { duplicate, rename, renameEntry, setSetting } from "./changes";
import { asMapping, nodesOf } from "./document";
import type { Schema } from "./schema";

const SCHEMA: Schema = {};

const reading = (expression: string) => ({
  inputs: { repo: {} },
  nodes: {
    a: { type: "transform", value: "{{ $input.branches.b }}", save: "early" },
    b: { type: "transform" },
    both: { type: "join", save: "got" },
    done: { type: "end", value: `branches.b {{ ${expression} }}` },
  },
  edges: ["a, b -> both", { from: "both", to: "done", when: expression }],
});

test.each([
  ["got.branches.b + 1", "got.branches.c + 1"],
  ["$var.got.branches.b.b", "$var.got.branches.c.b"],
  ["$output.both?.branches?.b", "$output.both?.branches?.c"],
  ["$output['both']['branches']['b']", "$output['both']['branches'].c"],
  ["$input ?. ['branches'] ?. [`b`]", "$input ?. ['branches']?.c"],
  ["(got.branches ?? {}).b", "(got.branches ?? {}).c"],
  ["[got].map(x => x.branches.b)", "[got].map(x => x.branches.c)"],
  ["[got].at(0).branches.b", "[got].at(0).branches.c"],
  ["'b' in got.branches && `${branches.b}`", "'c' in got.branches && `${branches.c}`"],
  ["$output.b.b + $tally.b + list[$output.b]", "$output.c.b + $tally.c + list[$output.c]"],
])("renaming b to c makes %s into %s", (before, after) => {
  const renamed = rename("b", "c", SCHEMA)(reading(before));
  expect(nodesOf(renamed).done).toEqual(reading(after).nodes.done);
  expect(nodesOf(renamed).a).toEqual(reading(after).nodes.a);
  expect(renamed.edges).toEqual(["a, c -> both", reading(after).edges[1]]);
});

test.each([
  "repo.branches.b + $run.input.repo.branches.b + early.branches.b + $output.a.branches.b",
  "'got.branches.b' + got.branches.bb + got.b + got.subbranches.b + got.branches[b] + ('b' in got)",
])("renaming b leaves %s alone", (expression) => {
  expect(nodesOf(rename("b", "c", SCHEMA)(reading(expression))).done).toEqual(reading(expression).nodes.done);
});

test("the copy of a join's reader reads the copied branch", () => {
  const copies = new Map(["b", "both", "done"].map((id) => [id, `${id}2`]));
  const copied = duplicate(copies, SCHEMA)(reading("$output.both.branches.b"));
  expect(asMapping(nodesOf(copied).done2).value).toBe("branches.b {{ $output.both2.branches.b2 }}");
});

test.each(["bgi", "is big", "is.big", "big!"])("an edge follows when the port %s is corrected", (port) => {
  const routing = (name: string) => ({
    nodes: { route: { type: "switch", cases: { [name]: "true" } } },
    edges: [`go ->  route.${name} -> a`, { from: [`route.${name}`, "route.default"], to: "b" }],
  });
  expect(setSetting("nodes", "route", ["cases"], { big: "true" })(routing(port))).toEqual(routing("big"));
});

test("on_failure follows a renamed pool and credential", () => {
  const told = (pool: string, key: string) => ({
    pools: { [pool]: {} },
    credentials: { [key]: {} },
    onFailure: { type: "http", pool, url: `{{ $credential.${key} }}` },
  });
  const renamed = renameEntry("pools", "api", "mail", SCHEMA)(told("api", "key"));
  expect(renameEntry("credentials", "key", "token", SCHEMA)(renamed)).toEqual(told("mail", "token"));
});
