import { expect, test } from "vitest";

import { duration } from "./format";

test.each([
  [0.0004, "<1 ms"],
  [0.9996, "1.0 s"],
  [59.6, "1 min 0 s"],
  [7260, "2 h 1 min"],
])("%f seconds are written as %s", (seconds, text) => expect(duration(seconds)).toBe(text));
