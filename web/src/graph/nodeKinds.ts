// What the page knows about each type of node.

import { useQuery } from "@tanstack/react-query";
import {
  Box,
  Braces,
  CircleAlert,
  Code,
  DoorOpen,
  Flag,
  Globe,
  Hand,
  Layers,
  type LucideIcon,
  Merge,
  Play,
  Repeat,
  Sigma,
  Signpost,
  Split,
  Terminal,
  Timer,
  Variable,
  Workflow,
} from "lucide-react";
import { get } from "../api/client";
import type { Schema } from "../editor/model/schema";

const ICONS: Record<string, LucideIcon> = {
  start: Play,
  end: Flag,
  transform: Braces,
  set: Variable,
  switch: Signpost,
  fail: CircleAlert,
  delay: Timer,
  wait: Hand,
  python: Code,
  http: Globe,
  command: Terminal,
  workflow: Workflow,
  fan_out: Split,
  split: Split,
  parallel_fork: Split,
  for_each: Layers,
  loop: Repeat,
  join: Merge,
  merge: Merge,
  collect: Merge,
  fan_in: Merge,
  parallel_join: Merge,
  reduce: Sigma,
  gate: DoorOpen,
};

export const lookOf = (type: string) => ({ Icon: ICONS[type] ?? Box });

export const hasItems = (type: string) => type === "for_each" || type === "loop";

/** Whether a run records the input and output of such a node. The server says, as packages add types of their own. */
export function useIsRecorded(type: string) {
  const { data } = useQuery({ queryKey: ["schema"], queryFn: () => get<Schema>("/api/schema"), staleTime: Infinity });
  return data?.$defs?.[type]?.["x-recorded"] ?? false;
}
