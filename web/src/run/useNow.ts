// The time on the server's clock, for what moves while no report comes.

import { useEffect, useState } from "react";
import { useRun } from "./context";

const TICK_MS = 500;

/** In seconds since 1970. It stands still unless the run is known to be running. */
export function useNow() {
  const { run, clockOffset, isLost } = useRun();
  const [now, setNow] = useState(() => Date.now() / 1000);
  const isMoving = run.status === "running" && !isLost;
  useEffect(() => {
    if (!isMoving) return;
    const timer = setInterval(() => setNow(Date.now() / 1000), TICK_MS);
    return () => clearInterval(timer);
  }, [isMoving]);
  return now + clockOffset;
}
