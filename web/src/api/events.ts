// Reads a run's event stream. EventSource cannot send a token, so this uses fetch.

import { EventSourceParserStream } from "eventsource-parser/stream";
import { request, runPath } from "./client";
import type { RunReport } from "./types";

/** Resolves when the server ends the stream. */
export async function readReports(id: string, signal: AbortSignal, onReport: (report: RunReport) => void) {
  const response = await request(runPath(id, "/events"), { signal });
  const events = response.body!.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream());
  const reader = events.getReader();
  for (let next = await reader.read(); !next.done; next = await reader.read()) {
    if (next.value.event === "run") onReport(JSON.parse(next.value.data));
  }
}
