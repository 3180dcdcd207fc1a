// Asks before an action that cannot be taken back.

import { type ReactNode, useEffect, useId, useRef } from "react";
import { Problem } from "../ui/Problem";
import { ActionButton } from "./ActionButton";
import { type Action, useAction, useRun } from "./context";

interface Props {
  title: string;
  action: Action;
  body: object;
  confirmation: string;
  onClose: () => void;
  children: ReactNode;
}

export function Confirm({ title, action, body, confirmation, onClose, children }: Props) {
  const { hold } = useRun();
  const request = useAction(action);
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  // The second click of a double click lands on the dialog as it opens, and on the page as it closes.
  useEffect(() => {
    dialog.current?.showModal();
    hold();
    return hold;
  }, [hold]);
  useEffect(() => {
    if (request.isSuccess) dialog.current?.close();
  }, [request.isSuccess]);
  return (
    <dialog className="confirm" ref={dialog} aria-labelledby={id} onClose={onClose}>
      <h2 id={id}>{title}</h2>
      {children}
      <Problem error={request.error} />
      <div className="actions">
        <button onClick={() => dialog.current?.close()}>Leave it</button>
        <ActionButton className="primary" isOff={request.isPending} onClick={() => request.send(() => body)}>
          {confirmation}
        </ActionButton>
      </div>
    </dialog>
  );
}
