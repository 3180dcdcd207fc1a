// The form for the settings of a node, input, pool or credential, and for those inside a setting, such as a step's.

import { Plus, X } from "lucide-react";
import type { Problem } from "../api/editing";
import type { Json } from "../api/types";
import type { Actions } from "./actions";
import { setSetting } from "./model/changes";
import { asMapping, isMapping, keyOf, type Mapping, type Owner, snakeCase, typeOf } from "./model/document";
import { reservedPorts } from "./model/ports";
import { choicesOf, formOf, isGroup, type Schema, schemaOfType } from "./model/schema";
import { scopeOfSetting, type Surroundings } from "./model/scope";
import { ProblemNotes } from "./Problems";
import { Setting } from "./Setting";

interface Props extends Surroundings {
  heading: Owner;
  id: string;
  /** The settings that lead from the entry `id` to these. */
  path: string[];
  form: Schema;
  settings: Mapping;
  /** Those that lie under `path`. */
  problems: Problem[];
  actions: Actions;
  isReadOnly: boolean;
}

/** Settings that at least this many types share come after a type's own. */
const WIDELY_SHARED = 3;

const fieldOf = ({ setting, inside }: Problem, path: string[]) => [setting, ...inside][path.length] ?? "";

/** One panel shows all the pools and credentials, so their fields are told apart by their whole paths. */
const labelOf = ({ heading, id }: Props, path: string[]) =>
  (heading === "nodes" || heading === "workflow" ? path : [heading, id, ...path]).join(".");

function namesOf({ schema, heading, path, form, settings }: Props) {
  const { properties = {}, required = [], "x-role": role } = form;
  if (!role) return Object.keys(properties);
  const sharers = (name: string) => Object.values(schema.$defs ?? {}).filter((each) => each.properties?.[name]).length;
  const order = (name: string) => (required.includes(name) ? 0 : Math.max(sharers(name), WIDELY_SHARED - 1));
  // What a step outside the graph cannot have is there only to be cleared. Of those, only a page may be cached.
  const isNested = heading !== "nodes" || path.length > 0;
  const barred = isNested ? ["save", "undo", ...(path[0] === "pages" ? [] : ["cache", "cache_key"])] : [];
  const hidden = ["type", ...barred.filter((name) => !(keyOf(settings, name) in settings))];
  return Object.keys(properties)
    .filter((name) => !hidden.includes(name))
    .toSorted((one, other) => order(one) - order(other));
}

/** The problems that `Fields` has no place for. */
export function withoutField(props: Props) {
  const names = namesOf(props);
  return props.problems.filter((problem) => !names.includes(fieldOf(problem, props.path)));
}

export function Fields(props: Props) {
  const { heading, id, form, settings, actions, isReadOnly } = props;
  return namesOf(props).map((name) => {
    const [path, setting, value] = [[...props.path, name], form.properties![name]!, settings[keyOf(settings, name)]];
    const problems = props.problems.filter((problem) => fieldOf(problem, props.path) === name);
    const isRequired = form.required?.includes(name) ?? false;
    if (isGroup(setting) && (value === undefined || value === null || isMapping(value)))
      return <Group key={name} holder={props} name={name} problems={problems} isRequired={isRequired} />;
    return (
      <Setting
        key={name}
        name={labelOf(props, path)}
        schema={setting}
        value={value}
        onChange={(changed, isReshaped) =>
          actions.edit(
            setSetting(heading, id, path, changed),
            isReshaped ? undefined : [heading, id, ...path].join("."),
          )
        }
        reservedPorts={reservedPorts(settings, name)}
        readable={() => scopeOfSetting(props, heading, id, path)}
        problems={problems}
        isRequired={isRequired}
        isReadOnly={isReadOnly}
      />
    );
  });
}

/** A setting that holds settings. Unless it is required, its form is folded away until it is used. */
export function Group(props: { holder: Props; name: string; problems: Problem[]; isRequired: boolean }) {
  const { holder, name, problems, isRequired } = props;
  const { heading, id, schema, actions } = holder;
  const setting = holder.form.properties![name]!;
  const value = holder.settings[keyOf(holder.settings, name)];
  const path = [...holder.path, name];
  const label = labelOf(holder, path);
  const fields = { ...holder, path, problems, form: formOf(schema, setting, value), settings: asMapping(value) };
  const isOpen = isRequired || value !== undefined;
  const set = (changed: Json | undefined) => actions.edit(setSetting(heading, id, path, changed));

  const allRivals = holder.form["x-rivals"] ?? [];
  const rivals = allRivals.filter(
    (rival) => allRivals.includes(name) && keyOf(holder.settings, rival) in holder.settings,
  );
  function takeUp() {
    const changes = [
      ...rivals.map((rival) => setSetting(heading, id, [...holder.path, rival], undefined)),
      setSetting(heading, id, path, {}),
    ];
    actions.edit((document) => changes.reduce((changed, change) => change(changed), document));
  }

  return (
    <div className="field setting" role="group" aria-label={`Setting ${label}`}>
      <span className="entry">
        {name} {isRequired && <small>required</small>}
        {isOpen && !isRequired && (
          <button
            className="icon-button push"
            aria-label={`Remove ${label}`}
            title="Remove"
            onClick={() => set(undefined)}
          >
            <X />
          </button>
        )}
      </span>
      {!isOpen && (
        <button className="add" onClick={takeUp}>
          <Plus /> Use {name}
          {rivals.length > 0 && ` instead of ${rivals.join(" and ")}`}
        </button>
      )}
      {isOpen && setting["x-step"] && (
        <StepType label={label} schema={schema} setting={setting} step={fields.settings} onChange={set} />
      )}
      <ProblemNotes problems={withoutField(fields)} />
      <small>{setting.description}</small>
      {isOpen && (
        <div className="inner-settings">
          <Fields {...fields} />
        </div>
      )}
    </div>
  );
}

export function StepType(props: {
  label: string;
  schema: Schema;
  setting: Schema;
  step: Mapping;
  onChange: (step: Mapping) => void;
}) {
  const { label, schema, setting, step, onChange } = props;
  const types = new Set(choicesOf(setting.properties?.type ?? {}).map((type) => snakeCase(String(type))));
  function choose(type: string) {
    // A setting that the new type lacks would have no field in which to clear it.
    const { properties = {} } = schemaOfType(schema, type);
    onChange({ ...Object.fromEntries(Object.entries(step).filter(([key]) => snakeCase(key) in properties)), type });
  }
  return (
    <select
      aria-label={`${label}.type`}
      value={types.has(typeOf(step)) ? typeOf(step) : ""}
      onChange={(event) => choose(event.target.value)}
    >
      <option value="" disabled>
        choose a type
      </option>
      {[...types].map((type) => (
        <option key={type}>{type}</option>
      ))}
    </select>
  );
}
