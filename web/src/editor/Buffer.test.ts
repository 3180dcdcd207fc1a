import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { Refusal } from "../api/client";
import type { WorkflowDocument } from "../api/editing";
import { type Buffer, openBuffer, RETRY_MS } from "./Buffer";
import { renameFile, saveAs } from "./files";
import { addNode, setSetting } from "./model/changes";
import { nodesOf } from "./model/document";
import { keptNames, keptVersions } from "./unsaved";

interface Body {
  name: string;
  text: string;
  version: string | null;
  document?: WorkflowDocument;
}

/** A server whose files are JSON, and whose version of a file is its text. */
const server = vi.hoisted(() => ({
  files: new Map<string, string>(),
  fault: null as Error | null,
  drafts: [] as Body[],
}));

vi.mock("../api/client", () => {
  class Refused extends Error {
    constructor(
      readonly status: number,
      message: string,
      readonly body: unknown,
    ) {
      super(message);
    }
  }
  const draftOf = (text: string) => ({ text, document: text ? JSON.parse(text) : {}, problems: [], joins: {} });
  function fileOf(name: string) {
    const text = server.files.get(name);
    return text === undefined ? null : { name, version: text, ...draftOf(text) };
  }
  async function send(method: string, path: string, body: Body) {
    if (server.fault) throw server.fault;
    if (path === "/api/drafts") {
      server.drafts.push(body);
      return draftOf(body.document ? JSON.stringify(body.document) : body.text);
    }
    const [name = "", command] = path.split("/");
    const current = fileOf(name);
    if (method === "GET") return current ?? Promise.reject(new Refused(404, "gone", null));
    if (body.version !== (current?.version ?? null)) throw new Refused(409, "changed", { current });
    if (command) server.files.set(body.name, current!.text).delete(name);
    else server.files.set(name, body.text);
    return fileOf(name);
  }
  return { Refusal: Refused, send, get: (path: string) => send("GET", path, {} as Body), workflowPath: String };
});

/** As in a browser, its own keys are those of its items. */
const storage = () =>
  Object.create({
    getItem(this: Record<string, string>, key: string) {
      return this[key] ?? null;
    },
    setItem(this: Record<string, string>, key: string, value: string) {
      this[key] = value;
    },
    removeItem(this: Record<string, string>, key: string) {
      delete this[key];
    },
  });

const textWith = (...ids: string[]) =>
  JSON.stringify({ nodes: Object.fromEntries(ids.map((id) => [id, { type: "start" }])) });
const idsIn = (buffer: Buffer) => Object.keys(nodesOf(buffer.state.document));
const keptTexts = (name = "flow") => keptVersions(name).map(({ text }) => text);
const pause = () => vi.advanceTimersByTimeAsync(2 * RETRY_MS);
const OUTAGES = [
  new Error("no answer"),
  ...[401, 502, 503, 504].map((status) => new Refusal(status, `${status}`, null)),
];

beforeEach(() => {
  vi.useFakeTimers();
  for (const name of ["localStorage", "sessionStorage"]) vi.stubGlobal(name, storage());
  for (const name of ["addEventListener", "removeEventListener"]) vi.stubGlobal(name, () => {});
  Object.assign(server, { files: new Map([["flow", textWith("a")]]), fault: null, drafts: [] });
});
afterEach(() => vi.clearAllTimers());

async function add(buffer: Buffer, id: string) {
  buffer.edit(addNode(id, "start"));
  await pause();
}

test.each(OUTAGES)("an edit outlasts %s, and the error goes when that does", async (fault) => {
  const buffer = await openBuffer("flow", true);
  server.fault = fault;
  await add(buffer, "b");
  expect(await buffer.save()).toBe(false);
  expect([idsIn(buffer), buffer.state.isDirty, buffer.state.error]).toEqual([["a", "b"], true, fault]);
  server.fault = null;
  await pause();
  expect(buffer.state).toMatchObject({ text: textWith("a", "b"), isDirty: true, error: null });
});

test("an edit that the server refuses holds up no later one", async () => {
  const buffer = await openBuffer("flow", true);
  server.fault = new Refusal(422, "cannot be written", null);
  await add(buffer, "b");
  expect([idsIn(buffer), buffer.state.error?.message]).toEqual([["a"], "cannot be written"]);
  server.fault = null;
  await add(buffer, "c");
  expect(buffer.state.text).toBe(textWith("a", "c"));
});

test("a full disk is still reported after the server has answered again", async () => {
  const buffer = await openBuffer("flow", true);
  server.fault = new Refusal(503, "no space", { error: { type: "StoreError" } });
  await buffer.save();
  server.fault = null;
  await pause();
  expect(buffer.state.error?.message).toBe("no space");
});

test("undo and redo in an outage go through the edits in the order in which they were made", async () => {
  const buffer = await openBuffer("flow", true);
  await add(buffer, "b");
  server.fault = OUTAGES[0]!;
  await add(buffer, "c");
  await add(buffer, "d");
  buffer.type(textWith("typed"));
  await buffer.undo();
  expect([buffer.state.text, idsIn(buffer)]).toEqual([textWith("a", "b"), ["a", "b", "c", "d"]]);
  await buffer.undo();
  await buffer.undo();
  await buffer.redo();
  server.fault = null;
  await pause();
  expect(buffer.state.text).toBe(textWith("a", "b", "c"));
});

test("work outlasts editors that are closed before the server has written it", async () => {
  const first = await openBuffer("flow", true);
  server.fault = OUTAGES[0]!;
  await add(first, "b");
  first.close();
  server.fault = null;
  const opening = openBuffer("flow", true);
  server.fault = OUTAGES[0]!;
  (await opening).close();
  server.fault = null;
  await (await openBuffer("flow", true)).save();
  await pause();
  expect([server.files.get("flow"), keptTexts()]).toEqual([textWith("a", "b"), []]);
});

test("what was typed and drawn in an outage, and its history, outlast logging in again", async () => {
  const buffer = await openBuffer("flow", true);
  const leave = buffer.subscribe(() => {});
  server.fault = OUTAGES[1]!;
  buffer.type(textWith("a", "typed"));
  await add(buffer, "drawn");
  leave();
  server.fault = null;
  const reopened = await openBuffer("flow", true);
  reopened.subscribe(() => {});
  await pause();
  expect(reopened.state.text).toBe(textWith("a", "typed", "drawn"));
  await reopened.undo();
  expect(reopened.state.text).toBe(textWith("a", "typed"));
});

test("a save whose answer was lost is no conflict", async () => {
  const buffer = await openBuffer("flow", true);
  await add(buffer, "b");
  server.files.set("flow", buffer.state.text);
  expect([await buffer.save(), buffer.state.isDirty]).toEqual([true, false]);
});

test("a field that was cleared is written into the text as it was before", async () => {
  const buffer = await openBuffer("flow", true);
  buffer.edit(setSetting("nodes", "a", ["type"], undefined), "type");
  await pause();
  buffer.edit(setSetting("nodes", "a", ["type"], "end"), "type");
  await pause();
  expect(server.drafts.map(({ text }) => text)).toEqual([textWith("a"), textWith("a")]);
});

const [MINE, THEIRS] = [textWith("a", "mine"), textWith("a", "theirs")];
const WAYS_BACK = {
  undo: (buffer: Buffer) => buffer.undo(),
  "the kept version": (buffer: Buffer) => buffer.switchTo(buffer.state.others[0]!),
};

test.each(
  (["mine", "theirs"] as const).flatMap((choice) =>
    Object.entries(WAYS_BACK).map(([way, goBack]) => ({ choice, way, goBack })),
  ),
)("choosing $choice, then the other by $way, and saving after a reload keeps the first", async ({ choice, goBack }) => {
  const buffer = await openBuffer("flow", true);
  await add(buffer, "mine");
  server.files.set("flow", THEIRS);
  await buffer.save();
  await buffer.resolve(choice);
  await goBack(buffer);
  buffer.close();
  await (await openBuffer("flow", true)).save();
  const [first, second] = choice === "mine" ? [MINE, THEIRS] : [THEIRS, MINE];
  expect(server.files.get("flow")).toBe(second);
  expect(keptTexts()).toContain(first);
});

test("work on a file that is gone can be opened, and is only offered to a new workflow of its name", async () => {
  await add(await openBuffer("flow", true), "mine");
  server.files.clear();
  expect((await openBuffer("flow", true)).state).toMatchObject({ text: MINE, isOnDisk: false });
  server.files.set("flow", textWith("new"));
  const others = [{ text: MINE, setAside: "former" }];
  expect((await openBuffer("flow", true)).state).toMatchObject({ text: textWith("new"), isDirty: false, others });
});

test("unsaved work follows a rename, and goes into the file that it is saved as", async () => {
  const buffer = await openBuffer("flow", true);
  await add(buffer, "mine");
  await renameFile(buffer, "moved");
  expect(keptNames()).toEqual(["moved"]);
  const moved = await openBuffer("moved", true);
  await expect(saveAs(moved, "moved")).rejects.toThrow("There is already a workflow named moved.");
  await saveAs(moved, "copy");
  expect([Object.fromEntries(server.files), keptNames()]).toEqual([{ moved: textWith("a"), copy: MINE }, []]);
});
