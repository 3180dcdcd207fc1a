// The bar above the editor, and the keys that do the same.

import { Network, Play, Redo2, Save, Undo2 } from "lucide-react";
import { useEffect } from "react";
import { Link } from "wouter";
import type { Buffer, BufferState } from "./Buffer";
import { FileButtons } from "./FileButtons";

interface Props {
  buffer: Buffer;
  state: BufferState;
  onArrange: () => void;
  onRun: () => void;
}

export function Toolbar({ buffer, state, onArrange, onRun }: Props) {
  useKeys(buffer);
  return (
    <div className="toolbar">
      <Link href="/workflows">Workflows</Link>
      <span className="quiet">/</span>
      <h1 className="clip">{buffer.name}</h1>
      <span className="tag" role="status" aria-label="File status" data-dirty={state.isDirty}>
        {buffer.mayEdit ? statusOf(state) : "Read-only: changing a workflow takes the editor role"}
      </span>
      <span className="push" />
      {buffer.mayEdit && (
        <>
          <button
            className="icon-button"
            aria-label="Undo"
            title="Undo (Ctrl+Z)"
            disabled={!state.canUndo}
            onClick={() => void buffer.undo()}
          >
            <Undo2 />
          </button>
          <button
            className="icon-button"
            aria-label="Redo"
            title="Redo (Ctrl+Shift+Z)"
            disabled={!state.canRedo}
            onClick={() => void buffer.redo()}
          >
            <Redo2 />
          </button>
          <FileButtons buffer={buffer} isOnDisk={state.isOnDisk} />
          <button title="Lay the nodes out automatically" disabled={!state.isParsed} onClick={onArrange}>
            <Network /> Arrange
          </button>
          <button onClick={onRun}>
            <Play /> Run…
          </button>
          <button className="primary" title="Save (Ctrl+S)" onClick={() => void buffer.save()}>
            <Save /> Save
          </button>
        </>
      )}
    </div>
  );
}

function statusOf({ isDirty, isKept, isOnDisk }: BufferState) {
  if (isDirty && !isKept) return "Unsaved changes, too large to survive a reload";
  if (!isOnDisk) return "Not in the folder";
  return isDirty ? "Unsaved changes" : "Saved";
}

function useKeys(buffer: Buffer) {
  useEffect(() => {
    function onKeyDown(event: KeyboardEvent) {
      if (!buffer.mayEdit || event.altKey || !(event.ctrlKey || event.metaKey)) return;
      if (document.querySelector("dialog[open]")) return;
      const key = event.key.toLowerCase();
      const field = event.target as HTMLElement;
      // Text that is not part of the workflow, or not yet, has the browser's own history.
      if (key !== "s" && field.matches("input:not([data-typing=false]), textarea")) return;
      if (key === "s" && field.matches("[data-typing=true]")) field.blur();
      const command = { s: buffer.save, y: buffer.redo, z: event.shiftKey ? buffer.redo : buffer.undo }[key];
      if (!command) return;
      event.preventDefault();
      void command();
    }
    addEventListener("keydown", onKeyDown);
    return () => removeEventListener("keydown", onKeyDown);
  }, [buffer]);
}
