// Saves a buffer under another name, renames its file or deletes it, and sees to its unsaved work.

import { Refusal, request, send, withQuery, workflowPath } from "../api/client";
import type { Buffer } from "./Buffer";
import { moveKept, setAsideFormer } from "./unsaved";

/** The file that was opened stays as it is on disk. */
export async function saveAs(buffer: Buffer, name: string) {
  const text = await buffer.wholeText();
  if (text === null) throw buffer.state.error;
  await send("PUT", workflowPath(name), { version: null, text }).catch((error: unknown) => {
    throw error instanceof Refusal && error.status === 409
      ? new Error(`There is already a workflow named ${name}.`)
      : error;
  });
  buffer.handOver();
  setAsideFormer(name);
}

export async function renameFile(buffer: Buffer, name: string) {
  if (!buffer.state.isKept) throw new Error("The browser has no room for your unsaved changes. Save them first.");
  await send("POST", `${workflowPath(buffer.name)}/rename`, { version: buffer.saved.version, name });
  buffer.close();
  moveKept(buffer.name, name);
}

export async function deleteFile(buffer: Buffer) {
  await request(withQuery(workflowPath(buffer.name), { version: buffer.saved.version }), { method: "DELETE" });
  buffer.close();
}
