// Shows both versions of a file that changed on disk while it was being edited.

import { useEffect, useRef } from "react";
import type { Buffer } from "./Buffer";

export function Conflict({ buffer, mine, theirs }: { buffer: Buffer; mine: string; theirs: string | undefined }) {
  const dialog = useRef<HTMLDialogElement>(null);
  useEffect(() => dialog.current!.showModal(), []);
  const title = theirs === undefined ? "The file was deleted on disk" : "The file changed on disk";
  return (
    <dialog ref={dialog} className="conflict" aria-label={title} onClose={() => void buffer.resolve("later")}>
      <h1>{title}</h1>
      <p className="quiet">Nothing was saved. Whichever version you choose, this browser keeps the other.</p>
      <div className="versions">
        <Version name="Your version" text={mine} other={theirs ?? mine} />
        {theirs !== undefined && <Version name="On disk" text={theirs} other={mine} />}
      </div>
      <div className="row">
        <button onClick={() => void buffer.resolve("later")}>Decide later</button>
        <span className="push" />
        {theirs !== undefined && <button onClick={() => void buffer.resolve("theirs")}>Use the one on disk</button>}
        <button className="primary" onClick={() => void buffer.resolve("mine")}>
          Save mine
        </button>
      </div>
    </dialog>
  );
}

/** Marks the lines that the other version lacks. */
export function Version({ name, text, other }: { name: string; text: string; other: string }) {
  const shared = new Set(other.split(/(?<=\n)/));
  return (
    <section aria-label={name}>
      <h2>{name}</h2>
      <pre>
        {text.split(/(?<=\n)/).map((line, place) => (shared.has(line) ? line : <mark key={place}>{line}</mark>))}
      </pre>
    </section>
  );
}
