// Says why a request did not work, unless that was an outage which has ended since.

import { isPassing } from "../api/client";
import { useConnection } from "../api/connection";

export function Problem({ error }: { error: Error | null | undefined }) {
  const { regainedAt } = useConnection();
  if (!error || (isPassing(error) && error.time < regainedAt)) return null;
  return (
    <p className="problem" role="alert">
      {error.message}
    </p>
  );
}
