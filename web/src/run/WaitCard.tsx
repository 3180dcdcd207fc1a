// One wait, with approve and reject. It keeps its height when it closes.

import { Check, X } from "lucide-react";
import { useState } from "react";
import { parseAsTyped } from "../api/json";
import { useMayOperate } from "../api/queries";
import { Problem } from "../ui/Problem";
import { StateIcon } from "../ui/State";
import { ActionButton } from "./ActionButton";
import { type Card, keyOf } from "./cards";
import { useAction, useRun } from "./context";

const UNTOUCHED = { data: "true", reason: "Rejected" };

/** What has been typed for a wait outlives a reload, and its card, which goes when the panel shows something else. */
const keptDraft = (name: string): typeof UNTOUCHED => JSON.parse(sessionStorage.getItem(name) ?? "null") ?? UNTOUCHED;

type Props = Card & { hasMoved: boolean };

export function WaitCard(props: Props) {
  const { wait, isOpen } = props;
  return (
    <div className="card" data-closed={!isOpen} {...(isOpen && { role: "group", "aria-label": wait.address })}>
      <p className="row">
        <StateIcon state={isOpen ? "waiting" : "unreached"} />
        <strong>{wait.item ?? wait.address}</strong>
        {wait.item && <span className="quiet">{wait.address}</span>}
      </p>
      {wait.message && <p className="message">{wait.message}</p>}
      {useMayOperate() ? (
        <Answer {...props} />
      ) : (
        <p className="quiet">{isOpen ? "An operator can answer this." : "It is no longer open."}</p>
      )}
    </div>
  );
}

function Answer({ wait, isOpen, hasMoved }: Props) {
  const signal = useAction("signal");
  const address = keyOf(wait);
  const name = `fanfold.answer.${useRun().run.id} ${address}`;
  const [draft, setDraft] = useState(() => keptDraft(name));
  const isEdited = draft.data !== UNTOUCHED.data || draft.reason !== UNTOUCHED.reason;
  const [isUnfolded, setIsUnfolded] = useState(isEdited);
  const [verdict, setVerdict] = useState<string>();
  function edit(change: Partial<typeof UNTOUCHED>) {
    setDraft({ ...draft, ...change });
    sessionStorage.setItem(name, JSON.stringify({ ...draft, ...change }));
  }
  function answer(given: string, makeFields: () => object) {
    if (signal.send(() => ({ address, ...makeFields() }))) setVerdict(given);
  }
  const isOff = hasMoved || signal.isPending;
  return (
    <>
      <div className="row answer">
        {signal.isSuccess || !isOpen ? (
          <strong>{signal.isSuccess ? verdict : signal.isPending ? "Sending…" : "It is no longer open."}</strong>
        ) : (
          <>
            <ActionButton
              className="primary"
              isOff={isOff}
              onClick={() => answer("Approved", () => ({ data: readData(draft.data) }))}
            >
              <Check /> Approve
            </ActionButton>
            <ActionButton
              isOff={isOff}
              onClick={() => answer("Rejected", () => ({ fail: draft.reason.trim() || UNTOUCHED.reason }))}
            >
              <X /> Reject
            </ActionButton>
          </>
        )}
      </div>
      <details open={isUnfolded}>
        {/* What has been typed cannot be folded away, so it is never sent unseen. */}
        <summary
          onClick={(event) => {
            event.preventDefault();
            setIsUnfolded(isEdited || !isUnfolded);
          }}
        >
          What is sent
        </summary>
        <div className="form">
          <label className="field">
            Approving gives the wait this output (JSON)
            <textarea
              className="mono"
              rows={2}
              value={draft.data}
              onChange={(event) => edit({ data: event.target.value })}
            />
          </label>
          <label className="field">
            Rejecting fails it with this message
            <input value={draft.reason} onChange={(event) => edit({ reason: event.target.value })} />
          </label>
        </div>
      </details>
      <Problem error={signal.error} />
    </>
  );
}

function readData(text: string) {
  try {
    return text.trim() ? parseAsTyped(text) : null;
  } catch (cause) {
    throw new Error('The data is not JSON. Text needs quotes, as in "yes".', { cause });
  }
}
