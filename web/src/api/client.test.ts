import { afterEach, expect, test, vi } from "vitest";

import { fakeBrowser, refusal } from "./browser.fake";
import { get, Refusal, request, send, Unreachable } from "./client";
import { getConnection, onRegained, watchConnection } from "./connection";
import { getToken, setToken } from "./token";

const page = (status: number) => new Response("<h1>nginx</h1>", { status, headers: { "Content-Type": "text/html" } });
const never = (_path: string, { signal }: RequestInit) =>
  new Promise<Response>((_resolve, reject) => signal!.addEventListener("abort", () => reject(signal!.reason)));

afterEach(() => vi.useRealTimers());

test.each([page(502), page(200), page(401), page(404), refusal(504), new Response('{"cut')])(
  "an answer with status $status that is not the server's is an outage, and logs nobody out",
  async (response) => {
    fakeBrowser().fetch.mockResolvedValue(response);
    setToken("mine");
    await expect(get("/api/runs")).rejects.toBeInstanceOf(Unreachable);
    expect(getToken()).toBe("mine");
  },
);

test("the server's refusal keeps its words, and a 401 logs out", async () => {
  fakeBrowser().fetch.mockResolvedValueOnce(refusal(409, "taken")).mockResolvedValueOnce(refusal(401));
  setToken("mine");
  await expect(send("POST", "/api/runs")).rejects.toMatchObject({ status: 409, message: "taken" });
  await expect(get("/api/runs")).rejects.toBeInstanceOf(Refusal);
  expect(getToken()).toBeNull();
});

test("a read is given up after 30 s, but a stream that has begun is not", async () => {
  vi.useFakeTimers();
  const { fetch } = fakeBrowser();
  fetch.mockResolvedValueOnce(new Response("")).mockImplementation(never);
  await request("/api/runs/a/events");
  const failed = vi.fn();
  get("/api/runs").catch(failed);
  await vi.advanceTimersByTimeAsync(29_000);
  expect(failed).not.toHaveBeenCalled();
  await vi.advanceTimersByTimeAsync(1000);
  expect(failed).toHaveBeenCalledWith(expect.any(Unreachable));
  expect(fetch.mock.calls[0]![1].signal!.aborted).toBe(false);
});

test("a slow action is given up only once the server stops answering, whose return is told once", async () => {
  vi.useFakeTimers();
  fakeBrowser().fetch.mockImplementation(never);
  const [isAnswering, failed, regained] = [vi.fn().mockResolvedValue(true), vi.fn(), vi.fn()];
  const stops = [watchConnection(isAnswering), onRegained(regained)];
  send("POST", "/api/runs").catch(failed);
  await vi.advanceTimersByTimeAsync(60_000);
  expect(failed).not.toHaveBeenCalled();
  isAnswering.mockResolvedValue(false);
  await vi.advanceTimersByTimeAsync(5000);
  expect(failed).toHaveBeenCalledWith(expect.any(Unreachable));
  isAnswering.mockResolvedValue(true);
  await vi.advanceTimersByTimeAsync(9000);
  expect([getConnection().isLost, regained.mock.calls.length]).toEqual([false, 1]);
  for (const stop of stops) stop();
});
