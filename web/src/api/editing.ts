// The shapes of the routes that the editor uses.

import type { Json } from "./types";

/** A workflow file's content as plain data, exactly as written: camelCase stays, and edges stay chains. */
export type WorkflowDocument = Record<string, Json>;

export interface Problem {
  message: string;
  fix: string | null;
  is_warning: boolean;
  /** Counted from 1. Null if it is about the whole file, or lies in a sub-workflow, whose path is then in `message`. */
  line: number | null;
  /** The top-level key that it lies under. */
  heading: string | null;
  /** The name of the node, input, pool or credential that it is about. */
  entry: string | null;
  node: string | null;
  /** The setting of `entry` that it is about, or else `on_failure` or `schedule`. */
  setting: string | null;
  /** The keys that lead on from `setting`, in snake_case: `["step", "url"]` in `pages`. */
  inside: string[];
  /** The index in `edges` of the entry that it is about. */
  edge: number | null;
}

/**
 * POST /api/drafts with `{name, text}` checks a text, and with `{name, text, document}` first rewrites that text to
 * say `document`, keeping all else as it was. Nothing is saved, imported or run. It takes the editor's role.
 */
export interface Draft {
  text: string;
  /** Null if the text does not parse. */
  document: WorkflowDocument | null;
  problems: Problem[];
  /** Each split's join, by id, as far as the problems let that be worked out. */
  joins: Record<string, string>;
}

/**
 * GET /api/workflows/{name}, and PUT with `version` and either `text` or `document`. A null `version` makes a new file.
 * A workflow with problems can be saved.
 */
export interface WorkflowFile extends Draft {
  name: string;
  version: string;
}

/** The body of a 409 from PUT. `current` is null if the file has been deleted. */
export interface SaveConflict {
  error: { type: string; message: string };
  current: WorkflowFile | null;
}

/** GET /api/examples gives `{examples}`. Each runs as it is, with no other file. */
export interface Example {
  name: string;
  description: string;
  text: string;
}

/**
 * GET /api/runs/{id}/outputs, for a run started with `{sample: true}`: by node, the start of the JSON that it last gave.
 * GET /api/schema gives the JSON Schema of a workflow file.
 */
export interface Outputs {
  outputs: Record<string, string>;
}
