// Keeps the cards of waits in their places while the waits come and go.

import type { Wait } from "../api/types";

export interface Card {
  wait: Wait;
  isOpen: boolean;
}

export const keyOf = (wait: Wait) => wait.id ?? wait.address;

/** A wait that has closed keeps its card, and new ones go at the end, until `most` are open. */
export function arrange(cards: Card[], waits: Wait[], most: number): Card[] {
  const unplaced = new Map(waits.map((wait) => [keyOf(wait), wait]));
  const kept = cards.map((card) => {
    const wait = unplaced.get(keyOf(card.wait));
    unplaced.delete(keyOf(card.wait));
    return { wait: wait ?? card.wait, isOpen: wait !== undefined };
  });
  const room = Math.max(most - kept.filter((card) => card.isOpen).length, 0);
  const all = [...kept, ...[...unplaced.values()].slice(0, room).map((wait) => ({ wait, isOpen: true }))];
  const isSame = all.every(({ wait, isOpen }, at) => wait === cards[at]?.wait && isOpen === cards[at].isOpen);
  return isSame ? cards : all;
}
