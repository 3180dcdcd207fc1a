// Finds a run's items by label.

import { Search } from "lucide-react";
import { useLocation } from "wouter";
import { Section } from "../ui/Section";
import { useRun } from "./context";
import { ItemList } from "./ItemList";
import { Waits } from "./Waits";

/** It searches on Enter, since each search goes through the labels of all the run's items. */
export function SearchForm() {
  const { run, view, panel } = useRun();
  const [, navigate] = useLocation();
  if (run.nodes.every((node) => node.total === null)) return null;
  return (
    <form
      className="search"
      role="search"
      onSubmit={(event) => {
        event.preventDefault();
        navigate(panel({ find: String(new FormData(event.currentTarget).get("label")).trim() }));
      }}
    >
      <input
        key={view.find}
        name="label"
        type="search"
        maxLength={1000}
        defaultValue={view.find}
        aria-label="Find an item by label"
        placeholder="Find an item by label"
      />
      <button className="icon-button" aria-label="Find">
        <Search />
      </button>
    </form>
  );
}

export function SearchPanel({ label }: { label: string }) {
  const { run } = useRun();
  const waits = run.waits.filter(({ item }) => item?.toLowerCase().includes(label.toLowerCase()));
  const hasOpenItems = run.nodes.some(
    (node) => node.total !== null && (node.running || node.waiting || node.cancelled || node.has_more),
  );
  const none = hasOpenItems ? "No item that has ended has that label." : "No label has that.";
  return (
    <>
      <Waits key={label} waits={waits} />
      <Section title={`Items with “${label}” in their label`}>
        <ItemList
          filter={{ label }}
          empty={waits.length ? none : `${none} Items have one if their for_each has a \`label\`.`}
        />
        {hasOpenItems && <p className="quiet">Items that have not ended may be missing here.</p>}
      </Section>
    </>
  );
}
