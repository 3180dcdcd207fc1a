import { expect, test } from "vitest";

import { describeInput, LIMIT, objectOf, readInput, RUN_ID, shownText } from "./inputs";

const read = (type: string, text: string) => readInput(describeInput("a", { type }), text);

test.each([
  ["string", " 007\n", '" 007\\n"'],
  ["integer", " 123456789012345678901234567890 ", "123456789012345678901234567890"],
  ["number", "2.0", "2.0"],
  ["number", "-.50", "-0.50"],
  ["number", "+1e3", "1e3"],
  ["array", '[1.0, 9007199254740993, "1e999", true]', '[1.0, 9007199254740993, "1e999", true]'],
])("a %s typed as %j is sent as %s", (type, text, json) => expect(read(type, text)).toEqual({ json }));

test.each([
  ["string", "", "needs a value"],
  ["boolean", "", "Choose one"],
  ["integer", "2.0", "whole number"],
  ["integer", "007", "zeros"],
  ["number", "1,5", "must be a number"],
  ["number", "true", "must be a number"],
  ["number", "1e999", "too large"],
  ["array", "[1e-999]", "too small"],
  ["object", '1, "b": 2', "not JSON"],
])("a %s typed as %j is refused", (type, text, words) => expect(read(type, text).problem).toContain(words));

test("an emptied field takes its default, unless it is text", () => {
  expect(readInput(describeInput("a", { type: "number", default: 1 }), " ")).toEqual({});
  expect(readInput(describeInput("a", { type: "string", default: "x" }), "")).toEqual({ json: '""' });
});

test("a choice that is no longer offered gives way to the default", () => {
  const size = describeInput("size", { enum: ["s", "m"], default: "s" });
  expect([shownText(size, '"m"'), shownText(size, '"xl"')]).toEqual(['"m"', '"s"']);
});

test("a limit or an id that the server would not take is refused", () => {
  for (const text of ["0", "1.5", "ten"]) expect(readInput(LIMIT, text).problem).toContain("from 1 up");
  for (const text of ["last", "-a", "a/b"]) expect(readInput(RUN_ID, text).problem).toContain("200 letters");
  expect(readInput(RUN_ID, " Zoë:1 ")).toEqual({ json: '"Zoë:1"' });
});

test("an object is written with any name, and without what is left out", () => {
  const entries: [string, string | undefined][] = [
    ["__proto__", "1.0"],
    ["b", undefined],
    ['"', "null"],
  ];
  expect(objectOf(entries)).toBe('{"__proto__":1.0,"\\"":null}');
});
