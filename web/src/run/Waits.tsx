// The open waits. No card moves while it may be about to be clicked.

import { useEffect, useRef, useState } from "react";
import type { Wait } from "../api/types";
import { count } from "../ui/format";
import { Section } from "../ui/Section";
import { useHold } from "../ui/useHold";
import { arrange, type Card, keyOf } from "./cards";
import { useRun } from "./context";
import { isLive } from "./progress";
import { WaitCard } from "./WaitCard";

const PAGE = 20;
const SWEEP_MS = 4000;

/** `total` is how many there are, if `waits` are only some. */
export function Waits({ waits, total = waits.length }: { waits: Wait[]; total?: number }) {
  const { run } = useRun();
  const [most, setMost] = useState(PAGE);
  const [placed, setPlaced] = useState<Card[]>([]);
  const open = isLive(run) ? waits : [];
  const cards = arrange(placed, open, most);
  if (cards !== placed) setPlaced(cards);

  const list = useRef<HTMLDivElement>(null);
  const { isHeld, hold } = useHold();
  const shown = cards.filter((card) => card.isOpen).length;
  const closed = cards.length - shown;
  useEffect(() => {
    if (!closed) return;
    const timer = setInterval(() => {
      if (list.current?.matches(":hover")) return;
      setPlaced((before) => before.filter((card) => card.isOpen));
      hold();
    }, SWEEP_MS);
    return () => clearInterval(timer);
  }, [closed, hold]);

  if (!cards.length) return null;
  return (
    <Section title={shown ? "Waiting for an answer" : "No longer waiting"}>
      <div className="waits" ref={list}>
        {cards.map((card) => (
          <WaitCard key={keyOf(card.wait)} {...card} hasMoved={isHeld} />
        ))}
      </div>
      {shown > 0 && total > shown && <p className="quiet">And {count(total - shown)} more.</p>}
      {open.length > shown && (
        <button
          className="more"
          onClick={() => {
            setMost(most * 2);
            hold();
          }}
        >
          Show more
        </button>
      )}
    </Section>
  );
}
