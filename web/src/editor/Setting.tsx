// The form control for a setting, chosen from its JSON Schema alone.

import { EditorView, keymap } from "@codemirror/view";
import { ArrowUp, Plus, X } from "lucide-react";
import { useState } from "react";
import type { Problem } from "../api/editing";
import type { Json } from "../api/types";
import { Code } from "./Code";
import { asList, asMapping, freeName, isMapping, isSame } from "./model/document";
import { choicesOf, controlFor, isBrokenJson, isExpression, partOf, readValue, showValue } from "./model/schema";
import type { Schema } from "./model/schema";
import type { Scope } from "./model/scope";
import { NameInput } from "./NameInput";
import { ProblemNotes } from "./Problems";

interface ControlProps {
  /** Inside another setting, the whole path: `pages.next`. */
  name: string;
  schema: Schema;
  value: Json | undefined;
  /** Undefined removes the setting. `isReshaped` says that members were removed, moved or renamed. */
  onChange: (value: Json | undefined, isReshaped?: boolean) => void;
  /** Set if its members name ports, which must differ from these. */
  reservedPorts?: string[];
  readable: () => Scope;
  isReadOnly: boolean;
}

/** Enter starts a line only in a value that has several already. Shift+Enter always does. */
const FIELD = [EditorView.lineWrapping, keymap.of([{ key: "Enter", run: ({ state }) => state.doc.lines === 1 }])];

export function Setting(props: ControlProps & { isRequired?: boolean; problems: Problem[] }) {
  const { name, schema, value, isRequired, problems } = props;
  const control = controlFor(schema);
  const isUnset = value === undefined || value === null;
  let Control = TextControl;
  if (control === "choice") Control = ChoiceControl;
  if (control === "list" && (isUnset || Array.isArray(value))) Control = ListControl;
  if (control === "mapping" && (isUnset || isMapping(value))) Control = MappingControl;
  return (
    <div className="field setting" role="group" aria-label={`Setting ${name}`}>
      <span>
        {name.split(".").at(-1)} {isRequired && <small>required</small>}{" "}
        {isExpression(schema) && <small className="tag">expression</small>}
      </span>
      <Control {...props} />
      <ProblemNotes problems={problems} />
      <small>{schema.description}</small>
    </div>
  );
}

function TextControl({ name, schema, value, onChange, readable, isReadOnly, blank }: ControlProps & { blank?: Json }) {
  // What was typed stays as typed for as long as it means the value.
  const [typed, setTyped] = useState(() => showValue(schema, value));
  const read = (text: string) => (text ? readValue(schema, text) : blank);
  return (
    <div className="value">
      <Code
        className="code-field"
        label={name}
        text={isSame(read(typed), value) ? typed : showValue(schema, value)}
        onChange={(text) => {
          onChange(read(text));
          setTyped(text);
        }}
        readable={readable}
        isReadOnly={isReadOnly}
        extensions={FIELD}
        placeholder={showValue(schema, schema.default)}
      />
      {isBrokenJson(schema, value) && <small>This is text. For a list or an object, write JSON.</small>}
    </div>
  );
}

function ChoiceControl({ name, schema, value, onChange }: ControlProps) {
  const known = schema.type === "boolean" ? [true, false] : choicesOf(schema);
  const isChosen = (choice: Json) => String(choice).toLowerCase() === String(value).toLowerCase();
  const choices = value === undefined || known.some(isChosen) ? known : [...known, value];
  return (
    <select
      aria-label={name}
      value={choices.findIndex(isChosen)}
      onChange={(event) => onChange(choices[+event.target.value])}
    >
      <option value={-1}>{schema.default === undefined ? "not set" : `default (${String(schema.default)})`}</option>
      {choices.map((choice, place) => (
        <option key={place} value={place}>
          {String(choice)}
        </option>
      ))}
    </select>
  );
}

function ListControl(props: ControlProps) {
  const { name, schema, value, onChange, reservedPorts } = props;
  const items = asList(value);
  const set = (list: Json[]) => onChange(list.length ? list : undefined, true);
  const areNames = schema.uniqueItems;
  return (
    <>
      {items.map((item, place) => (
        <div className="entry" key={place}>
          {areNames ? (
            <NameInput
              label={`${name} ${place + 1}`}
              name={String(item)}
              isPort={Boolean(reservedPorts)}
              taken={[...items.map(String), ...(reservedPorts ?? [])]}
              onRename={(text) => set(items.with(place, text))}
            />
          ) : (
            <TextControl
              {...props}
              name={`${name} ${place + 1}`}
              schema={partOf(schema)}
              value={item}
              blank=""
              onChange={(changed) => onChange(items.with(place, changed ?? null))}
            />
          )}
          <EntryButtons label={`${name} ${place + 1}`} entries={items} place={place} onChange={set} />
        </div>
      ))}
      <AddButton
        name={name}
        onClick={() => onChange([...items, areNames ? freeName("name", items.map(String)) : ""])}
      />
    </>
  );
}

function MappingControl(props: ControlProps) {
  const { name, schema, value, onChange, reservedPorts } = props;
  const entries = Object.entries(asMapping(value));
  const keys = entries.map(([key]) => key);
  const part = partOf(schema);
  const set = (list: [string, Json][]) => onChange(list.length ? Object.fromEntries(list) : undefined, true);
  return (
    <>
      {entries.map(([key, item], place) => (
        <div className="entry" key={place}>
          <NameInput
            label={`${name} key ${place + 1}`}
            name={key}
            isPort={Boolean(reservedPorts)}
            taken={[...keys, ...(reservedPorts ?? [])]}
            onRename={(text) => set(entries.with(place, [text, item]))}
          />
          <TextControl
            {...props}
            name={`${name} value ${place + 1}`}
            schema={part}
            value={item}
            blank=""
            onChange={(changed) => onChange({ ...asMapping(value), [key]: changed ?? null })}
          />
          <EntryButtons label={`${name} ${place + 1}`} entries={entries} place={place} onChange={set} />
        </div>
      ))}
      <AddButton
        name={name}
        onClick={() =>
          onChange({ ...asMapping(value), [freeName("name", keys)]: controlFor(part) === "mapping" ? {} : "" })
        }
      />
    </>
  );
}

export function AddButton({ name, onClick }: { name: string; onClick: () => void }) {
  return (
    <button className="add" aria-label={`Add to ${name}`} onClick={onClick}>
      <Plus /> Add
    </button>
  );
}

function EntryButtons<Entry>(props: {
  label: string;
  entries: Entry[];
  place: number;
  onChange: (entries: Entry[]) => void;
}) {
  const { label, entries, place, onChange } = props;
  return (
    <>
      <button
        className="icon-button"
        aria-label={`Move ${label} up`}
        title="Move up"
        disabled={!place}
        onClick={() => onChange(entries.toSpliced(place - 1, 2, entries[place]!, entries[place - 1]!))}
      >
        <ArrowUp />
      </button>
      <button
        className="icon-button"
        aria-label={`Remove ${label}`}
        title="Remove"
        onClick={() => onChange(entries.toSpliced(place, 1))}
      >
        <X />
      </button>
    </>
  );
}
