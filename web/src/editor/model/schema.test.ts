import { expect, test } from "vitest";
import { formOfInput } from "./inputs";
import { partOf, readValue, type Schema, showValue } from "./schema";

const HEADERS: Schema = { anyOf: [{ type: "object" }, { type: "string" }], "x-sent-as": "text" };
const QUERY: Schema = { ...HEADERS, "x-sent-as": "form" };

test.each([
  "2.0",
  "3.10",
  "1e3",
  "-0",
  "007",
  " 2",
  "12345678901234567890",
  '"etag"',
  "null",
  '{"a": 1.0}',
  "2",
  "true",
])("a header typed as %s is sent and shown as that", (text) => {
  const value = readValue(partOf(HEADERS), text);
  expect([String(value), showValue(partOf(HEADERS), value)]).toEqual([text, text]);
});

test("numbers keep their spelling inside a query's list, and elsewhere a number is a number", () => {
  expect(readValue(partOf(QUERY), '[1.0, 2, "3.0"]')).toEqual(["1.0", 2, "3.0"]);
  expect(readValue(HEADERS, '{"X-Version": 2.0}')).toEqual({ "X-Version": "2.0" });
  expect(readValue({}, "2.0")).toBe(2);
});

test("an input's default is read by its type, and its other keywords have fields", () => {
  const defaultOf = (type: string) => readValue(formOfInput({ type }).properties!.default!, "5");
  expect([defaultOf("string"), defaultOf("integer")]).toEqual(["5", 5]);
  expect(formOfInput({ minLength: 1 }).properties).toHaveProperty("minLength");
});
