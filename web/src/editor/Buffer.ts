// One workflow being edited: its text, its history, and the exchange with the server that keeps both views in step.
//
// The text is the truth. An edit on the canvas is shown at once, and stays queued until the server has written it
// into the text. One request is out at a time. If the text was typed in meanwhile, the answer is dropped and the queue
// is applied to the new text, so neither side loses anything. While the server cannot be reached, the queue only grows.

import { get, Refusal, send, workflowPath } from "../api/client";
import type { Draft, Problem, SaveConflict, WorkflowDocument, WorkflowFile } from "../api/editing";
import { History } from "./History";
import { type Change, isSame, nodesOf } from "./model/document";
import { isKept, keep, type Kept, keptVersions, markAsOwn, newKey, setAsideFormer } from "./unsaved";
import { type Unsaved, workToResume } from "./unsaved";

export interface BufferState {
  text: string;
  /** Of the last text that parsed, with the queued edits. */
  document: WorkflowDocument;
  /** `document` as of the last pause in typing, which is soon enough for the canvas. */
  drawn: WorkflowDocument;
  isParsed: boolean;
  problems: Problem[];
  joins: Record<string, string>;
  isDirty: boolean;
  isOnDisk: boolean;
  /** Whether unsaved work would survive a reload. */
  isKept: boolean;
  /** The versions that the browser keeps besides this one. */
  others: Kept[];
  canUndo: boolean;
  canRedo: boolean;
  conflict: SaveConflict | null;
  error: Error | null;
}

interface Edit {
  change: Change;
  kind?: string;
  /** Set if it puts a whole kept document in place, and so would take back whatever is typed before it is written. */
  isWhole?: boolean;
}

/** All that an undo brings back. It needs no server, so the right edit is taken back in an outage too. */
interface Work {
  text: string;
  queue: Edit[];
  /** What `documentText` says, with the queued edits. */
  document: WorkflowDocument;
  documentText: string;
  /** The server's last answer, which may be about an earlier text. */
  checked: Draft;
  /** Editing keeps this, and choosing another version gives a new one. */
  lineage: symbol;
}

/** The file as it was last read or written. */
interface Saved {
  text: string | null;
  version: string | null;
  document: WorkflowDocument | null;
  lineage: symbol;
}

const TYPING_PAUSE_MS = 200;
export const RETRY_MS = 1000;
const NO_ROOM = "The browser has no room to keep the other version.";
const NO_FILE = { text: null, version: null, document: null };

/** Whether the server has judged the request itself. Any other failure may pass: a 502 from a proxy, or a lapsed login. */
const isVerdict = (error: unknown) => error instanceof Refusal && [400, 409, 413, 422].includes(error.status);

/** The server answers, so its next answer would not mean that this has passed. */
const isDiskFault = (error: unknown): error is Refusal =>
  error instanceof Refusal && (error.body as Partial<SaveConflict> | null)?.error?.type === "StoreError";

/** By name, the buffers whose editors went away over unsaved work, as they do when a login lapses. */
const interrupted = new Map<string, Buffer>();

export async function openBuffer(name: string, mayEdit: boolean) {
  const file = await get<WorkflowFile>(workflowPath(name)).catch((error: unknown) => {
    if (mayEdit && keptVersions(name).length && error instanceof Refusal && error.status === 404) return null;
    throw error;
  });
  const buffer = new Buffer(name, mayEdit, file);
  if (!mayEdit) return buffer;
  const work = workToResume(name);
  const earlier = interrupted.get(name);
  interrupted.delete(name);
  if (file && earlier?.canGoOn(file, work)) return earlier;
  if (file && work && isAnotherWorkflow(file, work)) setAsideFormer(name);
  await buffer.resume(workToResume(name));
  return buffer;
}

/** A file that has changed, and has no node in common with the work, has most likely been replaced. */
function isAnotherWorkflow({ version, document }: WorkflowFile, work: Unsaved) {
  const words = new Set(work.text.match(/[\p{L}\p{N}_-]+(?=["']?\s*:)/gu));
  return version !== work.version && document !== null && !Object.keys(nodesOf(document)).some((id) => words.has(id));
}

function workOn(draft: Draft, lineage: symbol): Work {
  const { text, document } = draft;
  return { text, queue: [], document: document ?? {}, documentText: text, checked: draft, lineage };
}

const applied = (edits: Edit[], document: WorkflowDocument) =>
  edits.reduce((before, { change }) => change(before), document);

export class Buffer {
  state: BufferState;
  #key: string;
  #work: Work;
  #saved: Saved;
  #history = new History<Work>();
  /** The text before one field was edited, and the texts that editing it has given since. */
  #field: { kind: string; before: string; since: Set<string> } | null = null;
  #exchange: Promise<void> | null = null;
  /** Saves take turns, or the second would conflict with the first. */
  #saving = Promise.resolve(true);
  #timer: number | undefined;
  #retry: number | undefined;
  #isCutOff = false;
  /** Once the editor is gone, a later one may take over the work, and late answers must not keep it a second time. */
  #isClosed = false;
  #listeners = new Set<() => void>();

  constructor(
    readonly name: string,
    readonly mayEdit: boolean,
    file: WorkflowFile | null,
  ) {
    this.#key = newKey(name);
    this.#saved = { ...(file ?? NO_FILE), lineage: Symbol() };
    this.#work = workOn(file ?? { text: "", document: null, problems: [], joins: {} }, this.#saved.lineage);
    this.state = this.#snapshot({ conflict: null, error: null, isKept: true, others: [] });
  }

  get saved(): Omit<Saved, "lineage"> {
    return this.#saved;
  }

  subscribe = (listener: () => void) => {
    this.#listeners.add(listener);
    this.#isClosed = false;
    addEventListener("storage", this.#onStorage);
    this.#onStorage({ key: null });
    if (this.#isCutOff) void this.#settle();
    return () => {
      this.#listeners.delete(listener);
      if (this.#listeners.size) return;
      if (this.state.isDirty && !this.#isClosed) interrupted.set(this.name, this);
      this.close();
    };
  };

  /** Going on is better than resuming what was kept, which has no history and may have found no room. */
  canGoOn(file: WorkflowFile, kept: Kept | undefined) {
    return file.version === this.#saved.version && (kept?.key === this.#key || !this.state.isKept);
  }

  close() {
    this.#isClosed = true;
    removeEventListener("storage", this.#onStorage);
  }

  /**
   * Another tab cannot tell that this one is still open, and may have taken its work. That is then kept again.
   * A null key means that anything may have changed.
   */
  #onStorage = ({ key }: { key: string | null }) => {
    if (!this.mayEdit) return;
    if (key === this.#key || key === null) this.#publish();
    this.#listOthers();
  };

  async resume(work: Kept | undefined) {
    markAsOwn(this.name, this.#key);
    if (work) this.#take(work, work.displaces ? Symbol() : this.#saved.lineage);
    this.#listOthers();
    await this.#settle();
  }

  async switchTo(other: Kept) {
    if (!this.#setAsideMine()) return this.#publish({ error: new Error(`${NO_ROOM} Save your work first.`) });
    // What the user set aside has been through its conflict already.
    const isJudged = other.setAside && other.setAside !== "drawn";
    this.#take(isJudged ? { ...other, version: this.#saved.version } : other, Symbol());
    this.#listOthers();
    await this.#settle();
  }

  discard(other: Kept) {
    keep(other.key, null);
    this.#listOthers();
  }

  #take({ key, text, version, document, drawnOn }: Kept, lineage: symbol) {
    // Applying the canvas's edits to a text that was typed in since would take the typing back.
    if (drawnOn !== undefined && this.#setAside({ text: drawnOn, version, document, setAside: "drawn" }))
      document = undefined;
    // Saving then meets the conflict, unless the file has come to say the same.
    if (text !== this.#saved.text || document) this.#saved = { ...this.#saved, version };
    const drawn = document && { queue: [{ change: () => document, isWhole: true }], document, documentText: text };
    this.#change({ text, queue: [], lineage, ...drawn });
    this.#publish();
    if (this.state.isKept) keep(key, null);
  }

  /** Says whether the version is now kept. */
  #setAside(version: Unsaved, key = newKey(this.name)) {
    const isKnown = keptVersions(this.name).some(
      ({ text, document, setAside }) => setAside && text === version.text && isSame(document, version.document),
    );
    return isKnown || keep(key, version);
  }

  #setAsideMine() {
    return !this.state.isDirty || this.#setAside({ ...this.#unsaved(), setAside: "mine" });
  }

  type = (text: string) => {
    if (text === this.#work.text) return;
    const isDrawingAside = this.#work.queue[0]?.isWhole && this.#setAside({ ...this.#unsaved(), setAside: "drawn" });
    this.#change(isDrawingAside ? { text, queue: [] } : { text }, "typing");
    if (isDrawingAside) this.#listOthers();
    this.#settleAfterPause();
    this.#publish();
  };

  /** Give a `kind` to the edits of one field. They come in bursts, which are sent together and undone together. */
  edit = (change: Change, kind?: string) => {
    if (!this.mayEdit || !this.state.isParsed) return;
    const document = change(this.#work.document);
    if (isSame(document, this.#work.document)) return;
    this.#change({ queue: [...this.#work.queue, { change, kind }], document }, kind);
    if (kind) this.#settleAfterPause();
    else void this.#settle();
    this.#publish();
  };

  undo = () => this.#travel(this.#history.undo(this.#work));
  redo = () => this.#travel(this.#history.redo(this.#work));

  /** The text with every edit written into it, or null if the server could not do that. */
  async wholeText() {
    await this.#settle();
    return this.#work.queue.length && this.state.error ? null : this.#work.text;
  }

  /** Leaves the unsaved work to another file, which now holds it. */
  handOver() {
    this.close();
    keep(this.#key, null);
  }

  /** Says whether the file now holds the text. With nothing to save, it still finds a file that has changed. */
  save = () => (this.#saving = this.#saving.then(() => this.#save()));

  async #save() {
    const text = await this.wholeText();
    if (text === null) return false;
    const { lineage } = this.#work;
    const { text: before, version } = this.#saved;
    const displaced = newKey(this.name);
    const displaces = lineage !== this.#saved.lineage && before !== null && before !== text;
    const isLost = displaces && !this.#setAside({ text: before, version, setAside: "theirs" }, displaced);
    try {
      this.#saved = { ...(await this.#write(text, version)), lineage };
      this.#isCutOff = false;
      const error = isLost ? new Error(`${NO_ROOM} Undo brings it back, until you reload.`) : null;
      this.#publish({ conflict: null, error });
      return true;
    } catch (error) {
      if (isVerdict(error)) keep(displaced, null);
      if (error instanceof Refusal && error.status === 409) this.#publish({ conflict: error.body as SaveConflict });
      else if (isDiskFault(error)) this.#publish({ error });
      else this.#fail(error as Error);
      return false;
    } finally {
      this.#listOthers();
    }
  }

  #write(text: string, version: string | null) {
    return send<WorkflowFile>("PUT", workflowPath(this.name), { version, text }).catch((error: unknown) => {
      // An earlier save may have gone through although its answer was lost.
      const current = error instanceof Refusal && error.status === 409 && (error.body as SaveConflict).current;
      if (current && current.text === text) return current;
      throw error;
    });
  }

  /** Either way, the version that was not chosen is set aside, and is also one undo away. */
  resolve = async (choice: "mine" | "theirs" | "later") => {
    const current = this.state.conflict?.current;
    if (choice === "later") return this.#publish({ conflict: null });
    const mine = this.#work;
    const isLost = choice === "theirs" && !this.#setAside({ ...this.#unsaved(), setAside: "mine" });
    this.#saved = { ...(current ?? NO_FILE), lineage: Symbol() };
    if (current) this.#change(workOn(current, this.#saved.lineage));
    if (current && choice === "mine") this.#change(mine);
    this.#publish({ conflict: null });
    this.#listOthers();
    await (choice === "mine" ? this.save() : this.#settle());
    if (isLost) this.#publish({ error: new Error(`${NO_ROOM} Undo brings it back, until you reload.`) });
  };

  async #travel(work: Work | undefined) {
    if (!work) return;
    if (work.lineage !== this.#work.lineage) this.#setAsideMine();
    this.#work = work;
    const settled = this.#settle();
    this.#publish();
    this.#listOthers();
    await settled;
  }

  #change(news: Partial<Work>, kind?: string) {
    this.#history.note(this.#work, kind);
    this.#work = { ...this.#work, ...news };
  }

  #settleAfterPause() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => void this.#settle(), TYPING_PAUSE_MS);
  }

  #settle() {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#exchange ??= this.#catchUp()
      .catch((error: Error) => this.#fail(error))
      .finally(() => (this.#exchange = null));
    return this.#exchange;
  }

  /** After a failure that may pass, the server is asked again until it answers. That also clears the error. */
  #fail(error: Error) {
    this.#isCutOff = !isVerdict(error);
    clearTimeout(this.#retry);
    if (this.#isCutOff) this.#retry = setTimeout(() => this.#isClosed || void this.#settle(), RETRY_MS);
    this.#publish({ error });
  }

  async #catchUp() {
    while (this.#isCutOff || this.#isBehind()) {
      const { text, queue, checked } = this.#work;
      const base = checked.text === text ? checked.document : null;
      const kind = queue[0]?.kind;
      const others = queue.findIndex((edit, place) => place > 0 && (!kind || edit.kind !== kind));
      const edits = base ? queue.slice(0, others < 0 ? undefined : others) : [];
      // What a field passes through, such as being empty, must leave no mark, so it is written into the text before.
      const field = edits.length && kind ? this.#fieldAt(kind, text) : null;
      const document = base && edits.length ? applied(edits, base) : undefined;
      let [draft, error]: [Draft, Error | null] = [checked, null];
      try {
        draft = await send<Draft>("POST", "/api/drafts", { name: this.name, text: field?.before ?? text, document });
      } catch (failure) {
        // An edit that the server refuses is dropped, as it would hold up all later ones.
        if (!(isVerdict(failure) && document)) throw failure;
        error = failure as Error;
      }
      this.#isCutOff = false;
      const isCurrent = this.#work.text === text && edits.every((edit, place) => this.#work.queue[place] === edit);
      if (isCurrent) this.#accept(document ? draft : { ...draft, text }, edits.length);
      field?.since.add(draft.text);
      this.#publish({ error });
    }
  }

  #isBehind() {
    const { text, queue, checked } = this.#work;
    return checked.text !== text || (queue.length > 0 && checked.document !== null);
  }

  #fieldAt(kind: string, text: string) {
    if (this.#field?.kind !== kind || !this.#field.since.has(text))
      this.#field = { kind, before: text, since: new Set() };
    return this.#field;
  }

  #accept(draft: Draft, editsDone: number) {
    const before = this.#work;
    const queue = before.queue.slice(editsDone);
    // What has not changed keeps its identity, and is not drawn again.
    const stable = <Value>(old: Value, fresh: Value) => (isSame(old, fresh) ? old : fresh);
    const { problems, joins } = before.checked;
    const checked = { ...draft, problems: stable(problems, draft.problems), joins: stable(joins, draft.joins) };
    const parsed = draft.document && {
      document: stable(before.document, applied(queue, draft.document)),
      documentText: draft.text,
    };
    this.#work = { ...before, text: draft.text, queue, checked, ...parsed };
  }

  #snapshot(rest: Pick<BufferState, "conflict" | "error" | "isKept" | "others">): BufferState {
    const { text, queue, document, checked } = this.#work;
    return {
      ...rest,
      text,
      document,
      drawn: this.#timer === undefined ? document : this.state.drawn,
      isParsed: checked.document !== null,
      problems: checked.problems,
      joins: checked.joins,
      isDirty: text !== (this.#saved.text ?? "") || queue.length > 0,
      isOnDisk: this.#saved.text !== null,
      canUndo: this.#history.canUndo,
      canRedo: this.#history.canRedo,
    };
  }

  #publish(news: Partial<BufferState> = {}) {
    if (this.#isClosed && !isKept(this.#key)) return;
    const state = this.#snapshot({ ...this.state, ...news });
    this.#show({ ...state, isKept: keep(this.#key, state.isDirty ? this.#unsaved() : null) });
  }

  #unsaved(): Unsaved {
    const { text, queue, documentText, lineage } = this.#work;
    const document = queue.length ? this.#work.document : undefined;
    const drawnOn = document && documentText !== text ? documentText : undefined;
    return { text, version: this.#saved.version, document, drawnOn, displaces: lineage !== this.#saved.lineage };
  }

  /** Writes nothing, or two tabs would answer each other for ever. */
  #listOthers() {
    this.#show({ ...this.state, others: keptVersions(this.name, this.#key) });
  }

  #show(state: BufferState) {
    this.state = state;
    for (const listener of this.#listeners) listener();
  }
}
