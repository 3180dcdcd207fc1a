// The panel beside a run's main view. The URL says what it shows.

import { ArrowLeft } from "lucide-react";
import { useEffect, useEffectEvent, useRef } from "react";
import { Link, useLocation } from "wouter";
import type { Graph } from "../api/types";
import { CausePanel } from "./Causes";
import { useRun } from "./context";
import { NodePanel } from "./NodePanel";
import { Overview } from "./Overview";
import { SearchPanel } from "./Search";
import { StepPanel } from "./StepPanel";

export function Panel({ graph }: { graph: Graph | undefined }) {
  const { view, changed, panel } = useRun();
  const [, navigate] = useLocation();
  const subject = view.step ?? view.cause ?? view.node ?? view.find;
  const back = view.step ? changed({ step: undefined }) : panel({});
  const element = useRef<HTMLElement>(null);

  const opened = [view.step, view.cause, view.node, view.find].join();
  const lastOpened = useRef(opened);
  useEffect(() => {
    if (opened === lastOpened.current) return;
    lastOpened.current = opened;
    element.current?.focus();
    element.current?.scrollTo(0, 0);
  }, [opened]);

  const onKey = useEffectEvent((event: KeyboardEvent) => {
    if (event.key === "Escape" && subject && !document.querySelector("dialog[open]")) navigate(back);
  });
  useEffect(() => {
    const listener = (event: KeyboardEvent) => onKey(event);
    addEventListener("keydown", listener);
    return () => removeEventListener("keydown", listener);
  }, []);

  return (
    <aside className="panel" aria-label="Details" tabIndex={-1} ref={element}>
      <div className="panel-heading">
        {subject && (
          <Link className="icon-button" href={back} aria-label="Back" title="Back (Esc)">
            <ArrowLeft />
          </Link>
        )}
        <h2 title={subject}>
          {view.step ?? (view.cause ? "Failures" : (view.node ?? (view.find ? "Search" : "Overview")))}
        </h2>
      </div>
      <Content graph={graph} />
    </aside>
  );
}

function Content({ graph }: { graph: Graph | undefined }) {
  const { view } = useRun();
  if (view.step) return <StepPanel key={view.step} address={view.step} />;
  if (view.cause) return <CausePanel id={view.cause} />;
  if (view.node) return <NodePanel path={view.node} definition={graph?.nodes.find(({ id }) => id === view.node)} />;
  if (view.find) return <SearchPanel label={view.find} />;
  return <Overview />;
}
