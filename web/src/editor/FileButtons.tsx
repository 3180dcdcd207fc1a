// The toolbar's buttons for the file itself, each of which asks before it acts.

import { useMutation } from "@tanstack/react-query";
import { CopyPlus, PencilLine, Trash2 } from "lucide-react";
import { useEffect, useRef, useState } from "react";
import { useLocation } from "wouter";
import { Problem } from "../ui/Problem";
import { editorUrl } from "../workflows/files";
import type { Buffer } from "./Buffer";
import { deleteFile, renameFile, saveAs } from "./files";

const COMMANDS = [
  {
    title: "Save as",
    verb: "Save",
    Icon: CopyPlus,
    note: "What the editor shows goes into a new file. This one stays as it was last saved.",
    act: saveAs,
  },
  {
    title: "Rename the workflow",
    verb: "Rename",
    Icon: PencilLine,
    note: "Unsaved changes follow. Workflows and scripts that name this file do not.",
    act: renameFile,
  },
  {
    title: "Delete the workflow",
    verb: "Delete",
    Icon: Trash2,
    note: "Its file is deleted for good. Its runs stay, and this browser keeps any unsaved changes.",
    act: deleteFile,
  },
];

type Command = (typeof COMMANDS)[number];

export function FileButtons({ buffer, isOnDisk }: { buffer: Buffer; isOnDisk: boolean }) {
  const [chosen, choose] = useState<Command>();
  return (
    <>
      {COMMANDS.map((command) => (
        <button
          key={command.title}
          className="icon-button"
          aria-label={`${command.title}…`}
          title={`${command.title}…`}
          disabled={!isOnDisk && command.act !== saveAs}
          onClick={() => choose(command)}
        >
          <command.Icon />
        </button>
      ))}
      {chosen && <Question buffer={buffer} command={chosen} onClose={() => choose(undefined)} />}
    </>
  );
}

function Question({ buffer, command, onClose }: { buffer: Buffer; command: Command; onClose: () => void }) {
  const { title, verb, note, act } = command;
  const [, navigate] = useLocation();
  const [typed, setTyped] = useState(buffer.name);
  const dialog = useRef<HTMLDialogElement>(null);
  useEffect(() => dialog.current!.showModal(), []);
  const takesName = act !== deleteFile;
  const acting = useMutation({
    mutationFn: (name: string) => act(buffer, name),
    onSuccess(_, name) {
      // A file that was missing may be saved under its old name, and the editor must then open it afresh.
      if (takesName && name === buffer.name) location.reload();
      else navigate(takesName ? editorUrl(name) : "/workflows", { replace: act !== saveAs });
    },
  });
  return (
    <dialog
      ref={dialog}
      className="file-dialog"
      aria-label={title}
      onCancel={(event) => acting.isPending && event.preventDefault()}
      onClose={onClose}
    >
      <form
        className="form"
        onSubmit={(event) => {
          event.preventDefault();
          acting.mutate(typed.trim());
        }}
      >
        <h1>{title}</h1>
        <p className="quiet">{note}</p>
        {takesName && (
          <label className="field">
            New name
            <input
              required
              pattern="[^\/\\.]*[^\/\\.\s][^\/\\.]*"
              title="A file's name, with no slash or extension"
              value={typed}
              onFocus={(event) => event.target.select()}
              onChange={(event) => setTyped(event.target.value)}
            />
          </label>
        )}
        <Problem error={acting.error} />
        <div className="row">
          <button type="button" className="push" disabled={acting.isPending} onClick={onClose}>
            Cancel
          </button>
          <button className="primary" disabled={acting.isPending}>
            {verb}
          </button>
        </div>
      </form>
    </dialog>
  );
}
