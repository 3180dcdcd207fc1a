import { expect, test } from "vitest";

import { arrange, type Card } from "./cards";

const waits = (ids: string) => [...ids].map((id) => ({ id, address: "ask", item: null, message: null }));
const spelled = (cards: Card[]) => cards.map(({ wait, isOpen }) => (isOpen ? wait.id : "-")).join("");

test.each([
  ["bcd", "-bcd"],
  ["zcba", "abc"],
  ["za", "a--z"],
  ["", "---"],
])("when the waits abcd become %s, the three cards become %s", (now, expected) => {
  expect(spelled(arrange(arrange([], waits("abcd"), 3), waits(now), 3))).toBe(expected);
});

test("the same waits give the very same cards, or rendering would never end", () => {
  const open = waits("ab");
  const cards = arrange([], open, 3);
  expect(arrange(cards, [...open], 3)).toBe(cards);
});
