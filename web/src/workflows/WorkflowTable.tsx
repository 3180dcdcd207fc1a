// The served folder's workflows, and those that are left only as unsaved work in this browser.

import { Link } from "wouter";
import { withQuery } from "../api/client";
import type { ListedWorkflow, Schedule } from "../api/listings";
import { runUrl } from "../run/view";
import { Moment } from "../ui/Moment";
import { namesWithWork } from "./work";

export const editorUrl = (name: string) => withQuery("/workflows/edit", { name });

export function WorkflowTable({ workflows, mayEdit }: { workflows: ListedWorkflow[]; mayEdit: boolean }) {
  const unsaved = namesWithWork();
  const gone = mayEdit ? unsaved.filter((name) => !workflows.some((each) => each.name === name)) : [];
  const description = "Its file is no longer in the folder.";
  const rows = [...workflows, ...gone.map((name) => ({ name, description, schedule: null, error: null }))];
  const hasSchedules = rows.some(({ schedule }) => schedule);
  if (!rows.length) return null;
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
          {rows.map(({ name, description, schedule, error }) => (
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
                {unsaved.includes(name) && (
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
        <small className={missed.status === "failed" ? "problem" : "notice"}>
          {missed.status === "failed" ? "Failed to start" : "Skipped"} on <Moment time={missed.time} />: {missed.reason}
        </small>
      )}
    </>
  );
}
