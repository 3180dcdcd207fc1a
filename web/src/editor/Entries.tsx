// The form for a workflow's inputs, pools or credentials: each has a name, and settings of its own.

import { X } from "lucide-react";
import type { Problem } from "../api/editing";
import type { Json } from "../api/types";
import type { Actions } from "./actions";
import { Fields, StepType, withoutField } from "./Fields";
import { renameEntry, setEntry } from "./model/changes";
import { asMapping, freeName, type Heading } from "./model/document";
import { formOfInput } from "./model/inputs";
import { formOf, partOf, type Schema } from "./model/schema";
import type { Surroundings } from "./model/scope";
import { NameInput } from "./NameInput";
import { ProblemNotes } from "./Problems";
import { AddButton } from "./Setting";

interface Props extends Surroundings {
  heading: Exclude<Heading, "nodes">;
  setting: Schema;
  /** Those that lie under `heading`. */
  problems: Problem[];
  actions: Actions;
  isReadOnly: boolean;
}

const NEW_ENTRIES = {
  inputs: { name: "value", settings: { type: "string" } },
  pools: { name: "pool", settings: {} },
  credentials: { name: "credential", settings: { type: "http" } },
};

export function Entries(props: Props) {
  const { document, heading, setting, problems, actions } = props;
  const names = Object.keys(asMapping(document[heading]));
  const { name: usualName, settings } = NEW_ENTRIES[heading];
  const add = () => actions.edit(setEntry(heading, freeName(usualName, names), settings));
  return (
    <div className="field setting" role="group" aria-label={`Setting ${heading}`}>
      <span>{heading}</span>
      <small>{setting.description}</small>
      <ProblemNotes problems={problems.filter(({ entry }) => entry === null || !names.includes(entry))} />
      {/* An entry's place, unlike its name, outlasts a rename, so its name keeps the focus through one. */}
      {names.map((name, place) => (
        <Entry key={place} {...props} name={name} names={names} />
      ))}
      <AddButton name={heading} onClick={add} />
    </div>
  );
}

function Entry(props: Props & { name: string; names: string[] }) {
  const { document, schema, heading, name, names, actions } = props;
  const setting = partOf(props.setting);
  const settings = asMapping(asMapping(document[heading])[name]);
  const problems = props.problems.filter(({ entry }) => entry === name);
  const form = heading === "inputs" ? formOfInput(settings) : formOf(schema, setting, settings);
  const fields = { ...props, id: name, path: [], form, settings, problems };
  const label = `${heading}.${name}`;
  const set = (value: Json | undefined) => actions.edit(setEntry(heading, name, value));
  return (
    <div className="field named-settings" role="group" aria-label={`Setting ${label}`}>
      <div className="entry">
        <NameInput
          label={`${heading} name ${names.indexOf(name) + 1}`}
          name={name}
          isId={heading === "credentials"}
          taken={names}
          onRename={(to) => actions.edit(renameEntry(heading, name, to, schema))}
        />
        {setting["x-step"] && (
          <StepType label={label} schema={schema} setting={setting} step={settings} onChange={set} />
        )}
        <button className="icon-button" aria-label={`Remove ${label}`} title="Remove" onClick={() => set(undefined)}>
          <X />
        </button>
      </div>
      <ProblemNotes problems={withoutField(fields)} />
      <div className="inner-settings">
        <Fields {...fields} />
      </div>
    </div>
  );
}
