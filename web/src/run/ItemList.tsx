// Lists items by label. One opens in place, with its steps, failures and nested items.

import { ChevronDown, ChevronRight } from "lucide-react";
import { Link } from "wouter";
import { type Query, runPath } from "../api/client";
import { useRows } from "../api/queries";
import type { ItemRow } from "../api/types";
import { Paged } from "../ui/Paged";
import { StateIcon } from "../ui/State";
import { useRun } from "./context";
import { isLive } from "./progress";
import { Rerun } from "./Rerun";
import { FailureList, RunningList, StepList } from "./StepLists";

export function ItemList({ filter, empty }: { filter: Query & { under?: string }; empty?: string }) {
  const items = useRows<ItemRow>(runPath(useRun().run.id, "/items"), "items", filter);
  return (
    <Paged rows={items} empty={empty}>
      {(rows) => (
        <ul className="rows">
          {rows.map((item) => (
            <Item key={item.address} item={item} parent={filter.under} />
          ))}
        </ul>
      )}
    </Paged>
  );
}

function Item({ item, parent }: { item: ItemRow; parent: string | undefined }) {
  const { run, view, changed } = useRun();
  const under = item.address;
  const place = parent ? under.slice(parent.length + 1) : under;
  const isOpen = `${view.item}/`.startsWith(`${under}/`);
  const hasEnded = item.status !== "running" && item.status !== "waiting";
  return (
    <li>
      <Link className="list-row" href={changed({ item: isOpen ? parent : under })} aria-expanded={isOpen} replace>
        <StateIcon state={hasEnded || isLive(run) ? item.status : "unfinished"} isAlone />
        <span className="clip" title={item.item ?? undefined}>
          {item.item ?? place}
        </span>
        <small className="place">
          <span className="clip">{item.item && place}</span> {isOpen ? <ChevronDown /> : <ChevronRight />}
        </small>
      </Link>
      {isOpen && (
        <div className="nested">
          <FailureList filter={{ under }} />
          <ItemList filter={{ under }} />
          <RunningList addresses={run.running.filter((address) => address.startsWith(`${under}/`))} />
          <StepList filter={{ under, status: "succeeded" }} />
          <Link className="aside-link" href={changed({ tab: "timeline", under })}>
            Timeline of this item
          </Link>
          {hasEnded && <Rerun item={item} />}
        </div>
      )}
    </li>
  );
}
