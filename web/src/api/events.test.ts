import { afterEach, expect, test, vi } from "vitest";

import { readReports } from "./events";

vi.mock("./client", () => ({ runPath: () => "", request: (path: string, init: RequestInit) => fetch(path, init) }));
afterEach(() => vi.useRealTimers());

test("pings keep a stream alive, and silence ends it", async () => {
  vi.useFakeTimers({ now: 1_000_000 });
  let server: ReadableStreamDefaultController<Uint8Array>;
  vi.stubGlobal("fetch", async (_: string, { signal }: { signal: AbortSignal }) => {
    signal.addEventListener("abort", () => server.error(signal.reason));
    return new Response(new ReadableStream({ start: (each) => (server = each) }), {
      headers: { "Fanfold-Time": "1060" },
    });
  });
  const [onReport, onError] = [vi.fn<() => void>(), vi.fn<() => void>()];
  void readReports("r", new AbortController().signal, onReport).catch(onError);
  for (const text of ['event: run\ndata: {"id":"r"}\n\n', ": ping\n\n", ": ping\n\n"]) {
    server!.enqueue(new TextEncoder().encode(text));
    await vi.advanceTimersByTimeAsync(5000);
  }
  expect([onReport.mock.calls, onError.mock.calls]).toEqual([[[{ id: "r" }, 60]], []]);
  await vi.advanceTimersByTimeAsync(4000);
  expect(onError).toHaveBeenCalledWith(new Error("The server does not answer."));
});
