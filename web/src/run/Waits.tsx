// The open waits, each with approve and reject.

import { Check, X } from "lucide-react";
import { useState } from "react";
import { parseJson } from "../api/json";
import { useMayOperate } from "../api/queries";
import type { RunReport } from "../api/types";
import { count } from "../ui/format";
import { Problem } from "../ui/Problem";
import { Section } from "../ui/Section";
import { StateIcon } from "../ui/State";
import { useAction, useRun } from "./context";

type Wait = RunReport["waits"][number];

const PAGE = 20;

export function Waits({ waits, total = waits.length }: { waits: Wait[]; total?: number }) {
  const { run } = useRun();
  const [most, setMost] = useState(PAGE);
  if (!waits.length || (run.status !== "waiting" && run.status !== "running")) return null;
  const shown = waits.slice(0, most);
  return (
    <Section title="Waiting for an answer">
      {shown.map((wait) => (
        <WaitCard key={wait.id ?? wait.address} wait={wait} />
      ))}
      {total > shown.length && <p className="quiet">And {count(total - shown.length)} more.</p>}
      {waits.length > most && (
        <button className="more" onClick={() => setMost(most * 2)}>
          Show more
        </button>
      )}
    </Section>
  );
}

function WaitCard({ wait }: { wait: Wait }) {
  return (
    <div className="card" role="group" aria-label={wait.address}>
      <p className="row">
        <StateIcon state="waiting" />
        <strong>{wait.item ?? wait.address}</strong>
        {wait.item && <span className="quiet">{wait.address}</span>}
      </p>
      {wait.message && <p className="message">{wait.message}</p>}
      {useMayOperate() ? (
        <Answer address={wait.id ?? wait.address} />
      ) : (
        <p className="quiet">An operator can answer this.</p>
      )}
    </div>
  );
}

function Answer({ address }: { address: string }) {
  const signal = useAction("signal");
  const [data, setData] = useState("true");
  const [reason, setReason] = useState("Rejected");
  const isSent = signal.isPending || signal.isSuccess;
  const approve = () => signal.mutate(() => ({ address, data: parseJson(data.trim() || "null") }));
  const reject = () => signal.mutate(() => ({ address, fail: reason.trim() || "Rejected" }));
  return (
    <>
      <div className="row">
        <button className="primary" disabled={isSent} onClick={approve}>
          <Check /> Approve
        </button>
        <button disabled={isSent} onClick={reject}>
          <X /> Reject
        </button>
      </div>
      <details>
        <summary>What is sent</summary>
        <div className="form">
          <label className="field">
            Approving gives the wait this output (JSON)
            <textarea className="mono" rows={2} value={data} onChange={(event) => setData(event.target.value)} />
          </label>
          <label className="field">
            Rejecting fails it with this message
            <input value={reason} onChange={(event) => setReason(event.target.value)} />
          </label>
        </div>
      </details>
      <Problem error={signal.error} />
    </>
  );
}
