// The served folder's workflows, with their schedules.

import { Link } from "wouter";
import type { ListedWorkflow, Schedule } from "../api/listings";
import { keptVersions } from "../editor/unsaved";
import { runUrl } from "../run/view";
import { Moment } from "../ui/Moment";
import { editorUrl } from "./files";

export function WorkflowTable({ workflows }: { workflows: ListedWorkflow[] }) {
  const hasSchedules = workflows.some(({ schedule }) => schedule);
  if (!workflows.length) return null;
  return (
    <div className="table-frame listing">
      <table>
        <thead>
          <tr>
            <th>Name</th>
            <th>Description</th>
            {hasSchedules && <th>Schedule</th>}
            <th>State</th>
          </tr>
        </thead>
        <tbody>
          {workflows.map(({ name, description, schedule, error }) => (
            <tr key={name}>
              <td>
                <Link className="cover" href={editorUrl(name)}>
                  {name}
                </Link>
              </td>
              <td className="quiet">{description}</td>
              {hasSchedules && <td>{schedule && <ScheduleView schedule={schedule} />}</td>}
              <td>
                {error && (
                  <span className="badge" data-state="failed">
                    has problems
                  </span>
                )}{" "}
                {keptVersions(name).some(({ setAside }) => setAside !== "theirs") && (
                  <span className="badge" data-state="waiting">
                    unsaved changes
                  </span>
                )}
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

function ScheduleView({ schedule: { cron, timezone, next, last, missed } }: { schedule: Schedule }) {
  // The last miss is kept for ever, but needs no attention once a later time has started.
  const isOver = missed && last && Date.parse(missed.time) < Date.parse(last.time);
  return (
    <>
      <code>{cron}</code> <span className="quiet">{timezone}</span>
      <small>Next: {next ? <Moment time={next} /> : "never"}</small>
      <small>
        Last:{" "}
        {last ? (
          <Link href={runUrl(last.run)}>
            <Moment time={last.time} />
          </Link>
        ) : (
          "not yet"
        )}
      </small>
      {missed && (
        <small className={isOver ? "quiet" : missed.status === "failed" ? "problem" : "notice"}>
          {missed.status === "failed" ? "Failed to start" : "Skipped"} on <Moment time={missed.time} />: {missed.reason}
        </small>
      )}
    </>
  );
}
