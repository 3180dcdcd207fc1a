// Leads to the unsaved work on workflows whose files have been renamed or deleted.

import { useState } from "react";
import { Link } from "wouter";
import { editorUrl } from "../workflows/files";
import { keep, keptNames, keptVersions } from "./unsaved";

export function StrandedWork({ workflows }: { workflows: { name: string }[] }) {
  const [names, setNames] = useState(keptNames);
  const stranded = names.filter((name) => !workflows.some((workflow) => workflow.name === name));
  if (!stranded.length) return null;
  function discard(name: string) {
    if (!confirm(`Discard the unsaved work on ${name} for good?`)) return;
    for (const { key } of keptVersions(name)) keep(key, null);
    setNames(keptNames());
  }
  return (
    <section className="card" aria-label="Unsaved work without a file">
      <p className="quiet">This browser keeps unsaved work on workflows that are no longer in the folder.</p>
      {stranded.map((name) => (
        <div className="row" key={name}>
          <Link className="clip" href={editorUrl(name)}>
            {name}
          </Link>
          <button className="push" aria-label={`Discard the work on ${name}`} onClick={() => discard(name)}>
            Discard
          </button>
        </div>
      ))}
    </section>
  );
}
