// An error's type and message, and its traceback on request.

import type { StepError } from "../api/types";

export function ErrorView({ error }: { error: StepError }) {
  return (
    <div className="error-view">
      <p>
        <strong>{error.type}</strong> {error.message}
      </p>
      {Object.entries(error.details ?? {}).map(([name, value]) => (
        <p className="quiet" key={name}>
          {name}: {value}
        </p>
      ))}
      {error.traceback && (
        <details>
          <summary>Traceback</summary>
          <pre>{error.traceback}</pre>
        </details>
      )}
    </div>
  );
}
