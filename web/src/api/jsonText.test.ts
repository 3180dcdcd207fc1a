import { expect, test } from "vitest";

import { indented, membersOf } from "./jsonText";

test("indenting agrees with the browser's", () => {
  const value = { 'a"\\': [1, [], {}, { "[,:": "}\n" }], b: null };
  expect(indented(JSON.stringify(value))).toBe(JSON.stringify(value, null, 2));
});

test("numbers and the order of keys stay as written, even in a text that is cut off", () => {
  expect(indented('{"2":1.0,"1":[9007199254740993,"cu')).toBe(
    '{\n  "2": 1.0,\n  "1": [\n    9007199254740993,\n    "cu',
  );
});

test("members are given as text", () => {
  expect(Object.fromEntries(membersOf('{"a,":{"b":[1.0]},"c":"\\"}"}'))).toEqual({ "a,": '{"b":[1.0]}', c: '"\\"}"' });
  expect([...membersOf('[{"a":1},-0.0]').values()]).toEqual(['{"a":1}', "-0.0"]);
  expect(membersOf("[]").size).toBe(0);
});
