// Runs one item again.

import { RotateCw } from "lucide-react";
import { useState } from "react";
import { useMayOperate } from "../api/queries";
import type { Place } from "../api/types";
import { counted } from "../ui/format";
import { Problem } from "../ui/Problem";
import { ActionButton } from "./ActionButton";
import { Confirm } from "./Confirm";
import { useRun } from "./context";
import { useRetryPlan } from "./queries";

export function Rerun({ item }: { item: Place }) {
  const { run } = useRun();
  // After another retry the address may stand for another item, so the question holds only for its own try.
  const [askedInTry, setAskedInTry] = useState<number>();
  if (!useMayOperate() || run.status === "running") return null;
  return (
    <div className="row tools">
      <ActionButton onClick={() => setAskedInTry(run.tries.length)}>
        <RotateCw /> Rerun this item
      </ActionButton>
      {askedInTry === run.tries.length && <Question item={item} onClose={() => setAskedInTry(undefined)} />}
    </div>
  );
}

function Question({ item, onClose }: { item: Place; onClose: () => void }) {
  const body = { rerun: [item.address] };
  const { data: plan, error } = useRetryPlan(useRun().run, body);
  return (
    <Confirm
      title={`Rerun ${item.item ?? item.address}?`}
      action="retry"
      body={body}
      confirmation="Rerun"
      onClose={onClose}
    >
      <p>This is a retry in which the item's steps run again. So do any others that failed or have not ended.</p>
      {!error && (
        <p className="quiet">
          {plan ? `${counted(plan.to_run, "step")} to run, and ${counted(plan.reused, "result")} reused.` : "Counting…"}
          {plan?.undoes_first && " But it finishes undoing first, and what is undone runs again too."}
        </p>
      )}
      <Problem error={error} />
    </Confirm>
  );
}
