// One node: its counts, what they count, and its settings.

import { Link } from "wouter";
import type { GraphNode, NodeProgress } from "../api/types";
import { hasItems, useIsRecorded } from "../graph/nodeKinds";
import { count } from "../ui/format";
import { JsonView } from "../ui/JsonView";
import { Section } from "../ui/Section";
import { StateBadge } from "../ui/State";
import { Causes } from "./Causes";
import { useRun } from "./context";
import { Counts } from "./Counts";
import { ItemBar } from "./ItemBar";
import { ItemList } from "./ItemList";
import { Joins } from "./Joins";
import { countsOf, hitsOf, pagesOf, stateOf } from "./progress";
import { Pauses } from "./Services";
import { FailureList, RunningList, StepList } from "./StepLists";
import { Waits } from "./Waits";

const OPEN = ["running", "waiting", "unfinished"];
/** The server keeps no more of a node's open items than this. */
const MOST_OPEN_ITEMS = 100;

/** An address without its items, and without a page's number. */
const pathOf = (address: string) => address.replaceAll(/[^/]+\[\d+\]\//g, "").replace(/\.\d+$/, "");

export function NodePanel({ path, definition }: { path: string; definition: GraphNode | undefined }) {
  const { run, view, panel } = useRun();
  const node = run.nodes.find((each) => each.node === path);
  if (!node) return <p className="empty">This run has no counts for such a node.</p>;
  const pages = pagesOf(node, run);
  const hits = hitsOf(path, run);
  const inner = run.nodes.filter((each) => each !== pages && each.node.startsWith(`${path}/`));
  const isWithin = (other: string) => `${other}/`.startsWith(`${path}/`);
  const joins = run.joins.filter(({ address }) => pathOf(address) === path);
  return (
    <>
      <div className="section">
        <p className="row">
          <StateBadge state={stateOf(node, run)} /> <span className="tag">{node.type}</span>
          {definition?.partner && (
            <span className="quiet">
              paired with <Link href={panel({ node: definition.partner })}>{definition.partner}</Link>
            </span>
          )}
        </p>
        {definition?.description && <p>{definition.description}</p>}
        {hasItems(node.type) && <ItemBar node={node} />}
        <Counts node={node} />
        {hits > 0 && <p className="quiet">{count(hits)} from the cache</p>}
      </div>
      <Pauses pauses={run.pauses.filter((pause) => pause.node === path)} />
      <Waits
        key={path}
        waits={run.waits.filter(({ address }) => isWithin(pathOf(address)))}
        total={node.type === "wait" ? node.waiting : undefined}
      />
      <Joins joins={joins} total={joins.length && Math.max(joins.length, node.total === null ? node.waiting : 0)} />
      {!view.status && <Causes causes={run.causes.filter((cause) => isWithin(cause.node))} />}
      {pages && (
        <Section title="Pages">
          <div className="row">
            <Link href={panel({ node: pages.node })}>{pages.node}</Link> <Counts node={pages} />
          </div>
        </Section>
      )}
      <Listing node={node} status={view.status} />
      {inner.length > 0 && (
        <Section title="Nodes inside">
          {inner.map((each) => (
            <div className="row" key={each.node}>
              <Link href={panel({ node: each.node })}>{each.node}</Link> <Counts node={each} />
            </div>
          ))}
        </Section>
      )}
      {definition && Object.keys(definition.settings).length > 0 && (
        <Section title="Settings">
          <JsonView text={JSON.stringify(definition.settings)} name={path} />
        </Section>
      )}
    </>
  );
}

function Listing({ node: progress, status }: { node: NodeProgress; status: string | undefined }) {
  const { run } = useRun();
  const { node, type, total } = progress;
  const isRecorded = useIsRecorded(type);
  const empty = "There are none.";
  // A for_each with no total failed by itself, before it had any item.
  if (hasItems(type) && total !== null) {
    return (
      <Section title={status ? `Items: ${status}` : "Items"}>
        <ItemList filter={{ node, status }} empty={empty} />
        {countsOf(progress, run).map(
          ({ state, number }) =>
            OPEN.includes(state) &&
            (status ?? state) === state &&
            number > MOST_OPEN_ITEMS && (
              <p className="quiet" key={state}>
                Of the {count(number)} that are {state}, the first {MOST_OPEN_ITEMS} are listed.
              </p>
            ),
        )}
      </Section>
    );
  }
  if (status === "failed") {
    // A page's failure is recorded as that of its for_each, so only the list of steps leads to the page itself.
    const isPage = run.nodes.some((each) => pagesOf(each, run)?.node === node);
    return (
      <Section title="Failures">
        {isPage ? (
          <StepList filter={{ node, status }} empty={empty} />
        ) : (
          <FailureList filter={{ node }} empty={empty} />
        )}
      </Section>
    );
  }
  if (!isRecorded) return null;
  if (status === "waiting") {
    if (type === "wait") return null;
    return <p className="empty">These wait for a free slot, a pool, their next attempt or the end of a delay.</p>;
  }
  const running = status && status !== "running" ? [] : run.running.filter((address) => pathOf(address) === node);
  return (
    <Section title={status ? `Steps: ${status}` : "Steps"}>
      <RunningList addresses={status ? running : running.slice(0, 5)} total={progress.running} />
      {status !== "running" && <StepList filter={{ node, status: status && "succeeded" }} empty="None has ended." />}
    </Section>
  );
}
