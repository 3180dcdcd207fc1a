// One workflow being edited: its text, its history, and the exchange with the server that keeps both views in step.
//
// The text is the truth. An edit on the canvas is shown at once, and stays queued until the server has written it
// into the text. One request is out at a time. If the text was typed in meanwhile, the answer is dropped and the queue
// is applied to the new text, so neither side loses anything.

import { get, Refusal, send, workflowPath } from "../api/client";
import type { Draft, Problem, SaveConflict, WorkflowDocument, WorkflowFile } from "../api/editing";
import { type Change, isSame } from "./model/document";
import { keep, type Kept, keptVersions, markAsOwn, newKey, type Unsaved, workToResume } from "./unsaved";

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
  /** Whether unsaved work would survive a reload. */
  isKept: boolean;
  /** The versions that the browser keeps besides this one. */
  others: Kept[];
  canUndo: boolean;
  canRedo: boolean;
  conflict: SaveConflict | null;
  error: Error | null;
}

const TYPING_PAUSE_MS = 200;
/** Edits of one kind that follow each other this closely are undone together. */
const BURST_MS = 1000;
const MOST_UNDOS = 200;
const NO_ROOM = "The browser has no room to keep the other version.";

export async function openBuffer(name: string, mayEdit: boolean) {
  const unsaved = mayEdit ? workToResume(name) : undefined;
  const file = await get<WorkflowFile>(workflowPath(name)).catch((error: unknown) => {
    if (mayEdit && keptVersions(name).length && error instanceof Refusal && error.status === 404) return null;
    throw error;
  });
  const buffer = new Buffer(name, mayEdit, file);
  if (mayEdit) await buffer.resume(unsaved);
  return buffer;
}

export class Buffer {
  state: BufferState;
  #key: string;
  #text: string;
  #saved: { text: string | null; version: string | null };
  #checked: Draft;
  #document: WorkflowDocument;
  #queue: { change: Change; kind?: string }[] = [];
  #undos: string[] = [];
  #redos: string[] = [];
  #burst: { kind?: string; time: number } = { time: 0 };
  #exchange: Promise<void> | null = null;
  /** Saves take turns, or the second would conflict with the first. */
  #saving = Promise.resolve(true);
  #timer: number | undefined;
  #listeners = new Set<() => void>();

  constructor(
    readonly name: string,
    readonly mayEdit: boolean,
    file: WorkflowFile | null,
  ) {
    this.#key = newKey(name);
    this.#checked = file ?? { text: "", document: null, problems: [], joins: {} };
    this.#text = this.#checked.text;
    this.#saved = file ?? { text: null, version: null };
    this.#document = file?.document ?? {};
    this.state = this.#snapshot({ conflict: null, error: null, isKept: true, others: [] });
  }

  subscribe = (listener: () => void) => {
    this.#listeners.add(listener);
    addEventListener("storage", this.#onStorage);
    this.#onStorage({ key: null });
    return () => {
      this.#listeners.delete(listener);
      if (!this.#listeners.size) removeEventListener("storage", this.#onStorage);
    };
  };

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
    if (work) this.#take(work);
    this.#listOthers();
    await this.#settle();
  }

  async switchTo(other: Kept) {
    await this.#settle();
    if (this.state.isDirty && !this.#setAside({ ...this.#unsaved(), setAside: "mine" }))
      return this.#publish({ error: new Error(`${NO_ROOM} Save your work first.`) });
    this.#queue.length = 0;
    // What the user set aside has been through its conflict already.
    this.#take(other.setAside && other.setAside !== "drawn" ? { ...other, version: this.#saved.version } : other);
    this.#listOthers();
    await this.#settle();
  }

  discard(other: Kept) {
    keep(other.key, null);
    this.#listOthers();
  }

  #take({ key, text, version, document, drawnOn }: Kept) {
    // Applying the canvas's edits to a text that was typed in since would take the typing back.
    if (drawnOn !== undefined && this.#setAside({ text: drawnOn, version, document, setAside: "drawn" }))
      document = undefined;
    // Saving then meets the conflict, unless the file has come to say the same.
    if (text !== this.#saved.text || document) this.#saved = { ...this.#saved, version };
    this.#replaceText(text);
    if (document) this.#queue.push({ change: () => document });
    this.#publish();
    if (this.state.isKept) keep(key, null);
  }

  #setAside(version: Unsaved) {
    const isKnown = keptVersions(this.name).some(({ text, setAside }) => setAside && text === version.text);
    return (isKnown && !version.document) || keep(newKey(this.name), version);
  }

  type = (text: string) => {
    this.#replaceText(text, "typing");
    this.#settleAfterPause();
    this.#publish();
  };

  /** Give a `kind` to edits that come in bursts, as typing does. A burst is sent together, and undone together. */
  edit = (change: Change, kind?: string) => {
    if (!this.mayEdit || !this.state.isParsed) return;
    this.#queue.push({ change, kind });
    this.#document = change(this.#document);
    if (kind) this.#settleAfterPause();
    else void this.#settle();
    this.#publish();
  };

  undo = () => this.#travel(this.#undos, this.#redos);
  redo = () => this.#travel(this.#redos, this.#undos);

  /** Says whether the file now holds the text. */
  save = () => (this.#saving = this.#saving.then(() => this.#save()));

  async #save() {
    await this.#settle();
    if (this.#queue.length && this.state.error) return false;
    const text = this.#text;
    try {
      this.#saved = await send<WorkflowFile>("PUT", workflowPath(this.name), { version: this.#saved.version, text });
      this.#publish({ conflict: null, error: null });
      return true;
    } catch (error) {
      const isConflict = error instanceof Refusal && error.status === 409;
      this.#publish(isConflict ? { conflict: error.body as SaveConflict } : { error: error as Error });
      return false;
    }
  }

  /** Either way, the version that was not chosen is set aside, and is also one undo away. */
  resolve = async (choice: "mine" | "theirs" | "later") => {
    const current = this.state.conflict?.current;
    const mine = this.#text;
    const other: Unsaved | null | undefined =
      choice === "theirs"
        ? { ...this.#unsaved(), setAside: "mine" }
        : current && { text: current.text, version: current.version, setAside: "theirs" };
    const isLost = choice !== "later" && other && !this.#setAside(other);
    if (choice !== "later") {
      this.#saved = current ?? { text: null, version: null };
      if (current) this.#replaceText(current.text);
      if (choice === "mine") this.#replaceText(mine);
    }
    this.#publish({ conflict: null });
    this.#listOthers();
    await (choice === "mine" ? this.save() : this.#settle());
    if (isLost) this.#publish({ error: new Error(`${NO_ROOM} Undo brings it back, until you reload.`) });
  };

  async #travel(from: string[], to: string[]) {
    if (this.#queue.length) await this.#settle();
    const text = from.pop();
    if (text === undefined) return;
    to.push(this.#text);
    this.#text = text;
    this.#burst = { time: 0 };
    this.#publish();
    await this.#settle();
  }

  #replaceText(text: string, kind?: string) {
    if (text === this.#text) return;
    const time = performance.now();
    if (!kind || kind !== this.#burst.kind || time - this.#burst.time > BURST_MS) this.#undos.push(this.#text);
    if (this.#undos.length > MOST_UNDOS) this.#undos.shift();
    this.#burst = { kind, time };
    this.#redos.length = 0;
    this.#text = text;
  }

  #settleAfterPause() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => void this.#settle(), TYPING_PAUSE_MS);
  }

  #settle() {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#exchange ??= this.#catchUp()
      .catch((error: Error) => this.#publish({ error }))
      .finally(() => (this.#exchange = null));
    return this.#exchange;
  }

  async #catchUp() {
    while (this.#checked.text !== this.#text || (this.#queue.length && this.#checked.document)) {
      const text = this.#text;
      const base = this.#checked.text === text ? this.#checked.document : null;
      const kind = this.#queue[0]?.kind;
      const others = this.#queue.findIndex((edit, place) => place > 0 && (!kind || edit.kind !== kind));
      const edits = base ? this.#queue.slice(0, others < 0 ? undefined : others) : [];
      const document = base ? edits.reduce((before, { change }) => change(before), base) : undefined;
      const draft = await send<Draft>("POST", "/api/drafts", { name: this.name, text, document }).catch((error) => {
        // An edit that the server refuses would hold up all later ones.
        if (!(error instanceof Refusal && base)) throw error;
        this.#accept(this.#checked, edits.length);
        this.#publish({ error });
      });
      if (!draft || this.#text !== text) continue;
      if (base) this.#replaceText(draft.text, kind);
      this.#accept({ ...draft, text: this.#text }, edits.length);
      this.#publish({ error: null });
    }
  }

  #accept(draft: Draft, editsDone: number) {
    this.#queue.splice(0, editsDone);
    const { problems, joins } = this.#checked;
    // What has not changed keeps its identity, and is not drawn again.
    this.#checked = {
      ...draft,
      problems: isSame(problems, draft.problems) ? problems : draft.problems,
      joins: isSame(joins, draft.joins) ? joins : draft.joins,
    };
    const document = draft.document && this.#queue.reduce((before, { change }) => change(before), draft.document);
    if (document && !isSame(document, this.#document)) this.#document = document;
  }

  #snapshot(rest: Pick<BufferState, "conflict" | "error" | "isKept" | "others">): BufferState {
    return {
      ...rest,
      text: this.#text,
      document: this.#document,
      drawn: this.#timer === undefined ? this.#document : this.state.drawn,
      isParsed: this.#checked.document !== null,
      problems: this.#checked.problems,
      joins: this.#checked.joins,
      isDirty: this.#text !== this.#saved.text || this.#queue.length > 0,
      canUndo: this.#undos.length + this.#queue.length > 0,
      canRedo: this.#redos.length > 0,
    };
  }

  #publish(news: Partial<BufferState> = {}) {
    const state = this.#snapshot({ ...this.state, ...news });
    this.#show({ ...state, isKept: keep(this.#key, state.isDirty ? this.#unsaved() : null) });
  }

  #unsaved(): Unsaved {
    const document = this.#queue.length ? this.#document : undefined;
    const drawnOn = document && this.#checked.text !== this.#text ? this.#checked.text : undefined;
    return { text: this.#text, version: this.#saved.version, document, drawnOn };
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
