// The states that undo and redo go back and forth between.

/** Edits of one kind that follow each other this closely are undone together. */
const BURST_MS = 1000;
const MOST_UNDOS = 200;

export class History<State> {
  #undos: State[] = [];
  #redos: State[] = [];
  #burst: { kind?: string; time: number } = { time: 0 };

  get canUndo() {
    return this.#undos.length > 0;
  }

  get canRedo() {
    return this.#redos.length > 0;
  }

  /** Call this with the state that an edit is about to change. */
  note(before: State, kind?: string) {
    const time = performance.now();
    if (!kind || kind !== this.#burst.kind || time - this.#burst.time > BURST_MS) this.#undos.push(before);
    if (this.#undos.length > MOST_UNDOS) this.#undos.shift();
    this.#burst = { kind, time };
    this.#redos.length = 0;
  }

  undo = (present: State) => this.#travel(this.#undos, this.#redos, present);
  redo = (present: State) => this.#travel(this.#redos, this.#undos, present);

  #travel(from: State[], to: State[], present: State) {
    if (from.length) to.push(present);
    this.#burst = { time: 0 };
    return from.pop();
  }
}
