// Says so while the server does not answer, and has what is shown read again once it does.

import { useQueryClient } from "@tanstack/react-query";
import { useEffect } from "react";
import { askRole, Unreachable } from "../api/client";
import { onRegained, useConnection, watchConnection } from "../api/connection";

const isAnswering = () =>
  askRole().then(
    () => true,
    (error) => !(error instanceof Unreachable),
  );

export function ConnectionNotice() {
  const cache = useQueryClient();
  useEffect(() => watchConnection(isAnswering), []);
  useEffect(() => onRegained(() => void cache.refetchQueries({ type: "active", stale: true })), [cache]);
  if (!useConnection().isLost) return null;
  return (
    <p className="notice connection" role="status" aria-label="Connection">
      The server is not answering, so what you see may be out of date. Trying again…
    </p>
  );
}
