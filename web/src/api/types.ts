// The shapes that `fanfold serve` answers with. Every route under /api/ takes `Authorization: Bearer TOKEN`.

export type Json = null | boolean | number | string | Json[] | { [key: string]: Json };
export type Role = "viewer" | "operator" | "editor";
export type Status = "running" | "waiting" | "succeeded" | "failed" | "cancelled" | "interrupted";

/** The body of every response that is not 2xx. */
export interface ApiError {
  error: { type: string; message: string };
}

/** POST /login with `{code}`: trades the code in a printed link for a token. */
export interface Login {
  token: string;
}

/** GET /api/me */
export interface Me {
  role: Role;
}

/** GET /api/workflows gives `{workflows}`. */
export interface WorkflowSummary {
  /** The file's stem. */
  name: string;
  /** What its runs have as their `workflow`. */
  run_name: string;
  description: string | null;
  /** A JSON Schema for each input. One without a default is required. */
  inputs: Record<string, Json>;
  /** Why it cannot be run, if it cannot. */
  error: string | null;
}

/** POST /api/runs with `{workflow, input?, id?, limit?}`, and POST /api/runs/{id}/cancel, resume, retry and signal. */
export interface Outcome {
  id: string;
  status: Status;
  output: Json;
  error: { type: string; message: string; address: string | null } | null;
}

/** POST /api/runs/{id}/retry with `{dry_run: true}`. It takes about 30 µs for each recorded step. */
export interface RetryPlan {
  reused: number;
  to_run: number;
  /** The counts then say little, since what is undone first will run again. */
  undoes_first?: boolean;
}

/** Pass `next` as `after` for the following page. */
export type Page<Name extends string, Row> = Record<Name, Row[]> & { next: string | null };

/** GET /api/runs?workflow&status&limit&after gives `Page<"runs", RunHeading>`, the newest first. */
export interface RunHeading {
  id: string;
  workflow: string;
  status: Status;
  created: string;
  updated: string;
  /** If it is parked: when it goes on by itself. */
  wake_at: string | null;
}

export interface Place {
  address: string;
  /** The label of the innermost item, if one is known. */
  item: string | null;
}

/** For a for_each or loop these count its items, and while the run is not running, all that have not ended are `waiting`. */
export interface NodeProgress {
  /** The node's id, behind those of the workflow nodes that lead to it: `sub/step`. */
  node: string;
  type: string;
  done: number;
  running: number;
  waiting: number;
  failed: number;
  skipped: number;
  cancelled: number;
  total: number | null;
  is_total_final: boolean;
  /** About how many items there will be, while a file has not been read to its end. */
  estimate: number | null;
  /** Of the items that are `waiting`, those that have not begun. */
  unopened: number;
  /** Of the items that have begun and not ended, those in which a wait is open. */
  asking: number;
  /** There may be more items than `total`. */
  has_more: boolean;
  /** It, or a for_each or loop around it, has not got through all of its items. */
  is_partial: boolean;
}

export interface Cause {
  id: string;
  node: string;
  type: string;
  message: string;
  messages_differ: boolean;
  traceback: string | null;
  count: number;
  examples: Place[];
}

export interface Wait extends Place {
  message: string | null;
  /** Names one asking of a wait. A run that has not been driven since 0.1.0 has none. */
  id: string | null;
}

export interface OpenJoin {
  address: string;
  type: string;
  arrived: number;
  failed: number;
  skipped: number;
  total: number | null;
  needed: number | null;
  waiting_for: string[];
}

/** What all of a run's tries have spent of a pool. POST /api/runs/{id}/resume takes `{budget: {POOL: N}}`. */
export interface Spending {
  pool: string;
  spent: number;
  budget: number | null;
}

/** A wait that a service has asked for: of a pool, or of a node that has none. */
export interface Pause {
  /** Seconds since 1970. */
  until: number;
  pool: string | null;
  /** The value of `pool_key`, if only that part of the pool is paused. */
  key: string | null;
  node: string | null;
}

/**
 * GET /api/runs/{id}. With `?output=false`, `output` is null.
 * GET /api/runs/{id}/events sends the same, without `output`, as a `run` event whenever it changes,
 * and ends once the run has succeeded, failed or been cancelled.
 */
export interface RunReport extends RunHeading, Outcome {
  /** The start of the result's JSON. */
  output_preview: string | null;
  traceback: string | null;
  tries: { started: string; status: Status; error: Outcome["error"] }[];
  /** Empty in a run's first moments. */
  nodes: NodeProgress[];
  /** By `GraphEdge.number`: how often each edge was skipped or failed instead of delivering. */
  closed_edges: Record<string, number>;
  causes: Cause[];
  joins: OpenJoin[];
  open_joins: number;
  waits: Wait[];
  open_waits: number;
  /** The addresses of some steps in flight. */
  running: string[];
  /** How many calls that were cancelled or timed out are still running. */
  finishing: number;
  notes: string[];
  handled: number;
  tolerated: number;
  skipped_items: number;
  driven_seconds: number;
  /** By node. */
  cache_hits: Record<string, number>;
  spending: Spending[];
  pauses: Pause[];
  failed_undos: (Place & StepError)[];
  /** Addresses, and after the first 100 a text such as `20 more`. */
  possibly_done: string[];
  /** Its work is being thrown away, or has been. */
  is_aborted: boolean;
}

export interface GraphNode {
  id: string;
  type: string;
  description: string | null;
  settings: Record<string, Json>;
  /** The id of the innermost for_each or loop whose items this node runs in. */
  group: string | null;
  /** For a split the join that closes it, and for a join its split. */
  partner: string | null;
}

export interface GraphEdge {
  number: number;
  source: string;
  /** `main`, `error`, a gate's `on_complete`, `on_partial` or `on_timeout`, a case, or a named output. */
  source_port: string;
  target: string;
  target_port: "arrive" | "reset";
  when: string | null;
  /** Only on an edge that leads across nodes of a Flow's builder: its number in `closed_edges`, if it has one. */
  counted_as?: number | null;
}

/** GET /api/runs/{id}/graph: the workflow of the run's latest try. Every edge leads to a later node. */
export interface Graph {
  nodes: GraphNode[];
  edges: GraphEdge[];
  layout: Record<string, Json>;
  has_undo?: boolean;
}

export type ItemStatus = "running" | "waiting" | "done" | "failed" | "skipped";

/**
 * GET /api/runs/{id}/items?node&status&label&under&limit&after gives `Page<"items", ItemRow>`.
 * `node` is a for_each or loop; without it, all of them. `under` is an item's address, for those directly inside it.
 */
export interface ItemRow extends Place {
  node: string;
  status: ItemStatus;
}

export type StepStatus = "succeeded" | "failed" | "unfinished" | "cancelled" | "running" | "waiting";

/**
 * GET /api/runs/{id}/steps?node&status&under&limit&after gives `Page<"steps", StepRow>`: the steps, waits and delays
 * that succeeded or failed, in the order in which they ended. Other nodes record only their failures.
 */
export interface StepRow extends Place {
  node: string;
  status: "succeeded" | "failed";
  /** Seconds since 1970. */
  started: number;
  ended: number;
  /** 0 if the result came from the cache. */
  attempt: number;
  is_reused: boolean;
  is_undone: boolean;
  input_preview: string;
  /** The start of the output's JSON, or the error's type and message. */
  preview: string;
}

export interface StepError {
  type: string;
  message: string;
  traceback?: string;
  details?: Record<string, number>;
}

export interface StepRecord {
  address: string;
  status: StepStatus;
  label: string | null;
  input: Json;
  output: Json;
  error: StepError | null;
  attempts: { attempt: number; started: string; ended: string; error: StepError | null; log: string }[];
  is_reused: boolean;
  is_cached: boolean;
  is_undone: boolean;
}

/** GET /api/runs/{id}/step?address. It also answers for any other node that failed there. */
export interface StepReport extends StepRecord {
  /** An open wait's. */
  message?: string | null;
  earlier_tries: StepRecord[];
}

/** GET /api/runs/{id}/failures?cause&node&under&limit&after gives `Page<"failures", FailureRow>`. */
export interface FailureRow extends Place {
  node: string;
  type: string;
  message: string;
  cause: string | null;
  is_handled: boolean;
}

/** GET /api/runs/{id}/files?limit&after gives `Page<"files", WrittenFile>`, and /file?address&path the content of one. */
export interface WrittenFile {
  /** Its join's. */
  address: string;
  path: string;
  count: number;
  sha256: string;
  state: "intact" | "replaced" | "gone";
}

/** One that is under way ends now. Only one that is in the journal has the optional fields. */
export interface TimedAttempt extends Place, Partial<Pick<StepRow, "attempt" | "is_reused" | "is_undone">> {
  node: string;
  status: StepStatus;
  started: number;
  ended: number;
}

/** GET /api/runs/{id}/timeline?under */
export interface Timeline {
  /** Every step outside items, and the first few hundred inside. */
  steps: TimedAttempt[];
  is_complete: boolean;
  /** The run's slowest steps, the slowest first. */
  slowest: (Place & { node: string; started: number; ended: number })[];
  /** When each node with steps was first and last at work. */
  spans: { node: string; started: number; ended: number }[];
}
