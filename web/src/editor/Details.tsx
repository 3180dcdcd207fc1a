// The panel for what is selected: a node, an edge, several of them, or else the workflow.

import { ArrowDown, ArrowUp, Copy, Trash2 } from "lucide-react";
import { memo } from "react";
import type { Problem, WorkflowDocument } from "../api/editing";
import type { Actions } from "./actions";
import { Entries } from "./Entries";
import { Fields, Group, withoutField } from "./Fields";
import { asMapping, isMapping, keyOf, nodesOf, snakeCase, typeOf, withKey } from "./model/document";
import type { Drawing } from "./model/drawing";
import { setCondition, swapWires, type Wire, wiresOf } from "./model/edges";
import { isGroup, partOf, type Schema, schemaOfType } from "./model/schema";
import { NO_SCOPE, scopeOfEdge } from "./model/scope";
import { NameInput } from "./NameInput";
import { ProblemNotes } from "./Problems";
import { Setting } from "./Setting";

interface Props {
  document: WorkflowDocument;
  drawing: Drawing;
  schema: Schema;
  joins: Record<string, string>;
  selection: string[];
  /** By the id of a node or an edge. */
  problems: Map<string, Problem[]>;
  /** Those that are about no node and no edge. */
  otherProblems: Problem[];
  outputs: Map<string, string>;
  actions: Actions;
  isReadOnly: boolean;
}

/** These are edited on the canvas, or are not about the workflow. */
const DRAWN = ["nodes", "edges", "layout", "$schema"];

export const Details = memo(function Details(props: Props) {
  const { selection, drawing, actions, isReadOnly } = props;
  const [id] = selection;
  const wire = drawing.wires.find((each) => each.id === id);
  return (
    <fieldset className="details" disabled={isReadOnly}>
      {!id && <WorkflowDetails {...props} />}
      {selection.length > 1 && (
        <div className="entry">
          <h2>{selection.length} selected</h2>
          <Buttons actions={actions} canCopy />
        </div>
      )}
      {id &&
        selection.length === 1 &&
        (wire ? <EdgeDetails {...props} wire={wire} /> : <NodeDetails {...props} id={id} />)}
    </fieldset>
  );
});

function Buttons({ actions, canCopy }: { actions: Actions; canCopy?: boolean }) {
  return (
    <span className="entry push">
      {canCopy && (
        <button className="icon-button" aria-label="Duplicate" title="Duplicate (Ctrl+D)" onClick={actions.duplicate}>
          <Copy />
        </button>
      )}
      <button className="icon-button" aria-label="Delete" title="Delete (Del)" onClick={actions.remove}>
        <Trash2 />
      </button>
    </span>
  );
}

function WorkflowDetails(props: Props) {
  const { document, schema, otherProblems, actions, isReadOnly } = props;
  const settings = Object.entries(schema.properties ?? {}).filter(([name]) => !DRAWN.includes(name));
  return (
    <>
      <p className="quiet">These are the workflow’s settings. Select a node or an edge to see its own.</p>
      {settings.map(([name, setting]) => {
        const problems = otherProblems.filter(({ heading }) => snakeCase(heading ?? "") === name);
        if ((name === "inputs" || name === "pools" || name === "credentials") && isMapping(document[name] ?? {}))
          return <Entries key={name} {...props} heading={name} setting={setting} problems={problems} />;
        const key = keyOf(document, name);
        if (isGroup(setting) && isMapping(document[key] ?? {})) {
          const holder = {
            ...props,
            heading: "workflow" as const,
            id: "",
            path: [],
            form: schema,
            settings: document,
            problems,
          };
          return <Group key={name} holder={holder} name={name} problems={problems} isRequired={false} />;
        }
        return (
          <Setting
            key={name}
            name={name}
            schema={setting}
            value={document[key]}
            onChange={(value, isReshaped) =>
              actions.edit((before) => withKey(before, key, value), isReshaped ? undefined : name)
            }
            readable={() => NO_SCOPE}
            problems={problems}
            isReadOnly={isReadOnly}
          />
        );
      })}
    </>
  );
}

function NodeDetails(props: Props & { id: string }) {
  const { id, document, drawing, schema, problems, outputs, actions } = props;
  if (!Object.hasOwn(nodesOf(document), id))
    return (
      <div className="entry">
        <p>
          There is no node <code>{id}</code>. Add one of that name, correct its edges in the text, or delete them.
        </p>
        <Buttons actions={actions} />
      </div>
    );
  const node = asMapping(nodesOf(document)[id]);
  const type = typeOf(node);
  const form = schemaOfType(schema, type);
  const { description, "x-role": role } = form;
  const fields = {
    ...props,
    heading: "nodes" as const,
    path: [],
    form,
    settings: node,
    problems: problems.get(id) ?? [],
  };
  const leaving = drawing.wires.filter((wire) => wire.source === id && wire.sourcePort !== "error");
  const entering = drawing.wires.filter((wire) => wire.target === id && wire.targetPort === "arrive");
  return (
    <>
      <div className="entry">
        <NameInput
          label="Node id"
          name={id}
          isId
          taken={Object.keys(nodesOf(document))}
          onRename={(to) => actions.rename(id, to)}
        />
        <span className="tag">{type}</span>
        <Buttons actions={actions} canCopy />
      </div>
      <small>{description}</small>
      <ProblemNotes problems={withoutField(fields)} />
      {outputs.has(id) && (
        <div className="field">
          Output in the last run <pre>{outputs.get(id)}</pre>
        </div>
      )}
      {type !== "switch" && <Order title="Order of branches" wires={leaving} actions={actions} />}
      {role === "join" && <Order title="Order of incoming edges" wires={entering} actions={actions} />}
      <Fields {...fields} />
    </>
  );
}

function Order({ title, wires, actions }: { title: string; wires: Wire[]; actions: Actions }) {
  if (wires.length < 2) return null;
  const mover = (wire: Wire, other: Wire | undefined, way: "up" | "down") => (
    <button
      className="icon-button"
      aria-label={`Move ${wire.from} → ${wire.to} ${way}`}
      title={`Move ${way}`}
      disabled={!other}
      onClick={() => actions.edit(swapWires(wire.id, other!.id))}
    >
      {way === "up" ? <ArrowUp /> : <ArrowDown />}
    </button>
  );
  return (
    <div className="field order">
      {title}
      {wires.map((wire, place) => (
        <div className="entry" key={wire.id}>
          <span className="tag">{place}</span>
          <code className="clip">
            {wire.from} → {wire.to}
          </code>
          {mover(wire, wires[place - 1], "up")}
          {mover(wire, wires[place + 1], "down")}
        </div>
      ))}
    </div>
  );
}

function EdgeDetails({
  wire,
  document,
  drawing,
  schema,
  joins,
  problems,
  actions,
  isReadOnly,
}: Props & { wire: Wire }) {
  const condition = partOf(schema.properties?.edges).anyOf?.find((form) => form.properties)?.properties?.when;
  return (
    <>
      <div className="entry">
        <h2>
          {wire.from} → {wire.to}
        </h2>
        <Buttons actions={actions} />
      </div>
      <Setting
        name="when"
        schema={condition ?? {}}
        value={wiresOf(document).find((each) => each.id === wire.id)?.when}
        onChange={(when) => actions.edit(setCondition(wire.id, when), wire.id)}
        readable={() => scopeOfEdge({ document, drawing, schema, joins }, wire)}
        problems={problems.get(wire.id) ?? []}
        isReadOnly={isReadOnly}
      />
    </>
  );
}
