import { expect, test } from "vitest";

import { startOfDay } from "./days";

test("a day ends at the next local midnight", () =>
  expect(startOfDay("2030-12-31", 1)).toBe(new Date(2031, 0, 1).toISOString()));

test.each(["", "soon", "2030-13-01"])("%j sets no bound", (day) => expect(startOfDay(day)).toBeUndefined());
