// Lists every node's counts, those inside sub-workflows too.

import { useState } from "react";
import { Link } from "wouter";
import { StateBadge } from "../ui/State";
import { useRun } from "./context";
import { Counts } from "./Counts";
import { stateOf } from "./progress";

const PAGE = 200;

export function NodeTable({ note }: { note?: string }) {
  const { run, panel } = useRun();
  const [shown, setShown] = useState(PAGE);
  return (
    <div className="scroller">
      {note && <p className="quiet">{note}</p>}
      <div className="table-frame">
        <table>
          <thead>
            <tr>
              <th>Node</th>
              <th>Type</th>
              <th>State</th>
              <th>Counts</th>
            </tr>
          </thead>
          <tbody>
            {run.nodes.slice(0, shown).map((node) => (
              <tr key={node.node}>
                <td>
                  <Link href={panel({ node: node.node })}>{node.node}</Link>
                </td>
                <td className="quiet">{node.type}</td>
                <td>
                  <StateBadge state={stateOf(node, run)} />
                </td>
                <td>
                  <Counts node={node} />
                </td>
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {run.nodes.length > shown && (
        <button className="more" onClick={() => setShown(shown * 2)}>
          Show more
        </button>
      )}
    </div>
  );
}
