// Shows a value as JSON. A large one is cut short, and can be saved whole.

import { useMemo } from "react";
import type { Json } from "../api/types";
import { count } from "./format";

const MOST_CHARACTERS = 20_000;

export function JsonView({ value, name }: { value: Json; name: string }) {
  const text = useMemo(() => JSON.stringify(value, null, 2), [value]);
  return (
    <>
      <pre>{text.slice(0, MOST_CHARACTERS)}</pre>
      {text.length > MOST_CHARACTERS && (
        <p className="row quiet">
          The first {count(MOST_CHARACTERS)} of {count(text.length)} characters.
          <button onClick={() => save(text, `${name}.json`)}>Download</button>
        </p>
      )}
    </>
  );
}

function save(text: string, name: string) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  link.download = name;
  link.click();
  URL.revokeObjectURL(link.href);
}
