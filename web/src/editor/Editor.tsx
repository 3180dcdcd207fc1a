// Puts the editor together: the palette, the canvas, the details and the text.

import { useReactFlow, type XYPosition } from "@xyflow/react";
import { ChevronDown, ChevronUp, X } from "lucide-react";
import { useRef, useState, useSyncExternalStore } from "react";
import type { Problem as Found } from "../api/editing";
import { Problem } from "../ui/Problem";
import type { Buffer } from "./Buffer";
import { Canvas, FIT } from "./Canvas";
import { Conflict } from "./Conflict";
import { Details } from "./Details";
import { CARD, freeSpot } from "./model/drawing";
import { JOINS_OF } from "./model/ports";
import type { Schema } from "./model/schema";
import { OtherVersions } from "./OtherVersions";
import { Palette } from "./Palette";
import { ProblemList } from "./Problems";
import { lineOfNode, TextPane } from "./TextPane";
import { Toolbar } from "./Toolbar";
import { NO_TRIAL, TrialPanel } from "./TrialPanel";
import { useLatest } from "./useLatest";
import { useScene } from "./useScene";

export function Editor({ buffer, schema }: { buffer: Buffer; schema: Schema }) {
  const state = useSyncExternalStore(buffer.subscribe, () => buffer.state);
  const [trial, setTrial] = useState(NO_TRIAL);
  const { drawing, positions, selection, select, located, otherProblems, nodes, edges, actions } = useScene(
    buffer,
    state,
    schema,
    trial,
  );
  const flow = useReactFlow();
  const stage = useRef<HTMLDivElement>(null);
  const side = useRef<HTMLElement>(null);
  const [tab, setTab] = useState<"Details" | "Run">("Details");
  const [isTextOpen, setTextOpen] = useState(true);
  const [reveal, setReveal] = useState<{ line: number }>();
  const [offer, setOffer] = useState<{ id: string; type: string } | null>(null);
  const isReadOnly = !buffer.mayEdit || !state.isParsed;

  // A node's place in the file, unlike its id, outlasts a rename, so the panel keeps the focus through one.
  const panelKey = drawing.cards.findIndex((card) => card.id === selection[0]);
  const onShow = useLatest((id: string) => {
    const line = lineOfNode(buffer.state.text, id);
    if (line) setReveal({ line });
  });

  const onSelect: typeof select = useLatest((ids) => {
    select(ids);
    setTab("Details");
  });

  const onAdd = useLatest((type: string, dropped?: XYPosition) => {
    if (isReadOnly) return;
    const box = stage.current!.getBoundingClientRect();
    const middle = flow.screenToFlowPosition({ x: box.x + box.width / 2, y: box.y + box.height / 5 });
    const above = positions.get(selection[0] ?? "");
    const wanted = above
      ? { x: above.x, y: above.y + CARD.height + CARD.gap }
      : { x: middle.x - CARD.width / 2, y: middle.y };
    const position = dropped ?? freeSpot(wanted, positions);
    const id = actions.add(type, position);
    const { x, y } = flow.flowToScreenPosition({ x: position.x + CARD.width / 2, y: position.y + CARD.height / 2 });
    if (!dropped && (x < box.left || x > box.right || y < box.top || y > box.bottom))
      void flow.setCenter(position.x + CARD.width / 2, position.y, { zoom: flow.getZoom() });
    setOffer(JOINS_OF.has(type) ? { id, type } : null);
    setTab("Details");
  });

  function show(problem: Found) {
    const ids = [...located].filter(([, problems]) => problems.includes(problem)).map(([id]) => id);
    onSelect(ids.slice(0, 1));
    const position = positions.get(drawing.wires.find((wire) => wire.id === ids[0])?.source ?? ids[0] ?? "");
    if (position) void flow.setCenter(position.x + CARD.width / 2, position.y + CARD.height, { zoom: 1 });
    if (problem.line) setReveal({ line: problem.line });
  }

  function arrange() {
    actions.arrange();
    requestAnimationFrame(() => void flow.fitView(FIT));
  }

  function offerRun() {
    setTab("Run");
    // On a phone, the panel is below the canvas.
    side.current!.scrollIntoView({ block: "nearest" });
  }

  return (
    <main className="editor" data-parsed={state.isParsed}>
      <Toolbar buffer={buffer} state={state} onArrange={arrange} onRun={offerRun} />
      {buffer.mayEdit && <Palette schema={schema} onAdd={onAdd} />}
      <div className="middle">
        <OtherVersions buffer={buffer} state={state} />
        <div className="board" ref={stage}>
          <Canvas
            nodes={nodes}
            edges={edges}
            selection={selection}
            onSelect={onSelect}
            onShow={onShow}
            onAdd={onAdd}
            actions={actions}
            isReadOnly={isReadOnly}
          />
          <div className="banners">
            <Problem error={state.error} />
            {!state.isParsed && <p className="notice">The text does not parse. Mend it, and the canvas will follow.</p>}
            {offer && positions.has(offer.id) && (
              <div className="card row" role="group" aria-label="Add a join">
                <span>
                  Add a join to close <strong>{offer.id}</strong>?
                </span>
                {JOINS_OF.get(offer.type)!.map((join, place) => (
                  <button
                    key={join}
                    className={place ? undefined : "primary"}
                    title={schema.$defs?.[join]?.description}
                    onClick={() => {
                      actions.addJoin(offer.id, join);
                      setOffer(null);
                    }}
                  >
                    {join}
                  </button>
                ))}
                <button className="icon-button" aria-label="No join" title="No join" onClick={() => setOffer(null)}>
                  <X />
                </button>
              </div>
            )}
          </div>
          {!isReadOnly && !nodes.length && (
            <p className="empty hint">
              Drag a node here from the list on the left.
              <br />
              To wire two nodes, drag from a dot under one to the other.
            </p>
          )}
        </div>
        <ProblemList problems={state.problems} onChoose={show} />
      </div>
      <aside className="side" ref={side} data-text-open={isTextOpen || !state.isParsed}>
        <div className="side-tabs" role="tablist">
          {(buffer.mayEdit ? (["Details", "Run"] as const) : (["Details"] as const)).map((name) => (
            <button key={name} role="tab" aria-selected={tab === name} onClick={() => setTab(name)}>
              {name}
            </button>
          ))}
        </div>
        <div className="side-panel" role="tabpanel" aria-label="Details" hidden={tab !== "Details"} key={panelKey}>
          <Details
            document={state.document}
            drawing={drawing}
            schema={schema}
            joins={state.joins}
            selection={selection}
            problems={located}
            otherProblems={otherProblems}
            outputs={trial.outputs}
            actions={actions}
            isReadOnly={isReadOnly}
          />
        </div>
        <div className="side-panel" role="tabpanel" aria-label="Run" hidden={tab !== "Run"}>
          <TrialPanel buffer={buffer} document={state.document} onTrial={setTrial} />
        </div>
        <button className="text-switch" aria-expanded={isTextOpen} onClick={() => setTextOpen(!isTextOpen)}>
          YAML {isTextOpen ? <ChevronDown /> : <ChevronUp />}
        </button>
        <TextPane buffer={buffer} state={state} drawing={drawing} schema={schema} reveal={reveal} />
      </aside>
      {state.conflict && <Conflict buffer={buffer} mine={state.text} theirs={state.conflict.current?.text} />}
    </main>
  );
}
