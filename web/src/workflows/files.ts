// What the list of workflows and the editor both need of a workflow's file.

import { Refusal, send, withQuery, workflowPath } from "../api/client";

export const editorUrl = (name: string) => withQuery("/workflows/edit", { name });

export async function createFile(name: string, text: string) {
  await send("PUT", workflowPath(name), { version: null, text }).catch((error: unknown) => {
    throw error instanceof Refusal && error.status === 409
      ? new Error(`There is already a workflow named ${name}.`)
      : error;
  });
}
