// A field for a name that other things refer to. It takes effect on Enter or on leaving, not at each keystroke.

import { useState } from "react";
import { NAME, snakeCase } from "./model/document";

interface Props {
  label: string;
  name: string;
  taken: string[];
  /** Whether it must do as a node's id. */
  isId?: boolean;
  /** A port's name is like an id, but is the same name in camelCase. */
  isPort?: boolean;
  onRename: (name: string) => void;
}

export function NameInput({ label, name, taken, isId, isPort, onRename }: Props) {
  const [typed, setTyped] = useState<string | null>(null);
  const wanted = typed?.trim() ?? name;
  let fault = "";
  if ((isId || isPort) && !NAME.test(wanted)) fault = "Use letters, digits, _ and -.";
  const spelled = isPort ? snakeCase : String;
  if (taken.some((other) => other !== name && spelled(other) === spelled(wanted))) fault = "That name is taken.";
  if (wanted === name) fault = "";
  function finish() {
    if (wanted && wanted !== name && !fault) onRename(wanted);
    setTyped(null);
  }
  return (
    <div className="name">
      <input
        className="mono"
        aria-label={label}
        aria-invalid={Boolean(fault)}
        data-typing={typed !== null}
        spellCheck={false}
        value={typed ?? name}
        onFocus={(event) => event.target.select()}
        onChange={(event) => setTyped(event.target.value)}
        onBlur={finish}
        onKeyDown={(event) => {
          if (event.key === "Enter" && !fault) finish();
          if (event.key === "Escape") setTyped(null);
        }}
      />
      {fault && <small role="alert">{fault}</small>}
    </div>
  );
}
