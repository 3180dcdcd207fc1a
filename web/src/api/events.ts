// Reads a run's event stream. EventSource cannot send a token, so this uses fetch.

import { createParser } from "eventsource-parser";
import { request, runPath } from "./client";
import type { RunReport } from "./types";

/** The server writes every two seconds. One that is suspended keeps its connections open, and only falls silent. */
const LONGEST_SILENCE_MS = 8000;

/** Resolves when the server ends the stream. `clockOffset` is how many seconds the server's clock is ahead. */
export async function readReports(
  id: string,
  signal: AbortSignal,
  onReport: (report: RunReport, clockOffset: number) => void,
) {
  const stop = new AbortController();
  const abort = () => stop.abort(new Error("The server does not answer."));
  // What is awaited is given up when the caller stops, or when nothing comes.
  async function inTime<Value>(news: Promise<Value>) {
    const timer = setTimeout(abort, LONGEST_SILENCE_MS);
    signal.addEventListener("abort", abort);
    try {
      return await news;
    } finally {
      clearTimeout(timer);
      signal.removeEventListener("abort", abort);
    }
  }
  const response = await inTime(request(runPath(id, "/events"), { signal: stop.signal }));
  const serverTime = response.headers.get("Fanfold-Time");
  const clockOffset = serverTime ? Number(serverTime) - Date.now() / 1000 : 0;
  const parser = createParser({
    onEvent: ({ event, data }) => event === "run" && onReport(JSON.parse(data), clockOffset),
  });
  const reader = response.body!.pipeThrough(new TextDecoderStream()).getReader();
  for (let next = await inTime(reader.read()); !next.done; next = await inTime(reader.read())) parser.feed(next.value);
}
