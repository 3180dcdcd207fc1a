// Offers the versions that the browser keeps besides the one being edited: other tabs' work, and what a conflict left.

import { useEffect, useRef, useState } from "react";
import type { Buffer, BufferState } from "./Buffer";
import { Version } from "./Conflict";
import type { Kept } from "./unsaved";

const TITLES = {
  mine: "Your version, set aside",
  theirs: "The version that was on disk",
  drawn: "Edits on the canvas that never reached the text",
  former: "Unsaved work on a former workflow of this name",
  tab: "Unsaved work from another tab",
};

const titleOf = (other: Kept) => TITLES[other.setAside ?? "tab"];

export function OtherVersions({ buffer, state }: { buffer: Buffer; state: BufferState }) {
  const [shownKey, show] = useState<string>();
  const others = state.others.filter(({ text, document }) => text !== state.text || document);
  const shown = others.find(({ key }) => key === shownKey);
  if (!others.length) return null;
  return (
    <div className="other-versions" role="group" aria-label="Other versions">
      <span className="quiet">Also kept in this browser:</span>
      {others.map((other) => (
        <button key={other.key} title={new Date(other.time).toLocaleString()} onClick={() => show(other.key)}>
          {titleOf(other)}…
        </button>
      ))}
      {shown && <Comparison buffer={buffer} text={state.text} other={shown} onClose={() => show(undefined)} />}
    </div>
  );
}

function Comparison(props: { buffer: Buffer; text: string; other: Kept; onClose: () => void }) {
  const { buffer, text, other, onClose } = props;
  const dialog = useRef<HTMLDialogElement>(null);
  useEffect(() => dialog.current!.showModal(), []);
  return (
    <dialog ref={dialog} className="conflict" aria-label={titleOf(other)} onClose={onClose}>
      <h1>{titleOf(other)}</h1>
      <p className="quiet">If you use the kept version, unsaved work in the editor is set aside in its place.</p>
      {other.document && <p className="quiet">It also has edits from the canvas, which show once you use it.</p>}
      <div className="versions">
        <Version name="In the editor" text={text} other={other.text} />
        <Version name={`Kept on ${new Date(other.time).toLocaleString()}`} text={other.text} other={text} />
      </div>
      <form method="dialog" className="row">
        <button>Close</button>
        <span className="push" />
        <button type="button" onClick={() => (buffer.discard(other), onClose())}>
          Discard the kept version
        </button>
        <button type="button" className="primary" onClick={() => (void buffer.switchTo(other), onClose())}>
          Use the kept version
        </button>
      </form>
    </dialog>
  );
}
