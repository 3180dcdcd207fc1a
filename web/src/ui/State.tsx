// Shows a state by shape and word as well as by colour.

import {
  Archive,
  Ban,
  Circle,
  CircleCheck,
  CircleDashed,
  CirclePause,
  CircleX,
  Clock,
  LoaderCircle,
  Redo2,
  Undo2,
  Unplug,
} from "lucide-react";

const ICONS = {
  running: LoaderCircle,
  waiting: Clock,
  queued: CircleDashed,
  succeeded: CircleCheck,
  done: CircleCheck,
  failed: CircleX,
  skipped: Redo2,
  cancelled: Ban,
  interrupted: Unplug,
  unfinished: CirclePause,
  unreached: Circle,
  undone: Undo2,
  reused: Archive,
  cached: Archive,
};

export type State = keyof typeof ICONS;

/** Give `isAlone` where no word stands beside it. */
export function StateIcon({ state, isAlone }: { state: State; isAlone?: boolean }) {
  const Icon = ICONS[state];
  const name = isAlone ? { role: "img", "aria-label": state } : {};
  return <Icon className="state-icon" data-state={state} {...name} />;
}

export function StateBadge({ state }: { state: State }) {
  return (
    <span className="badge" data-state={state}>
      <StateIcon state={state} />
      {state}
    </span>
  );
}
