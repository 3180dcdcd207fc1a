// Saves a buffer under another name, renames its file or deletes it, and sees to its unsaved work.

import { request, send, withQuery, workflowPath } from "../api/client";
import { createFile } from "../workflows/files";
import type { Buffer } from "./Buffer";
import { moveKept, setAsideFormer } from "./unsaved";

/** The file that was opened stays as it is on disk. */
export async function saveAs(buffer: Buffer, name: string) {
  const text = await buffer.wholeText();
  if (text === null) throw buffer.state.error;
  await createFile(name, text);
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
