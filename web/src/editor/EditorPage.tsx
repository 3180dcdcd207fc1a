// Opens a workflow in the editor.

import "../styles/editor.css";
import { useQuery } from "@tanstack/react-query";
import { ReactFlowProvider } from "@xyflow/react";
import { Link } from "wouter";
import { get, Refusal } from "../api/client";
import { useRole } from "../api/queries";
import { Problem } from "../ui/Problem";
import { openBuffer, RETRY_MS } from "./Buffer";
import { Editor } from "./Editor";
import type { Schema } from "./model/schema";

/** What is being edited is never fetched again behind the user's back, nor kept for a later visit. */
const ONCE = { staleTime: "static", gcTime: 0, structuralSharing: false } as const;

const mayPass = (error: Error | null) => error && !(error instanceof Refusal && error.status < 500);

export default function EditorPage({ name }: { name: string }) {
  const role = useRole();
  const { data, error } = useQuery({
    queryKey: ["buffer", name],
    queryFn: async () => ({
      schema: await get<Schema>("/api/schema"),
      buffer: await openBuffer(name, role === "editor"),
    }),
    refetchInterval: ({ state }) => (mayPass(state.error) ? RETRY_MS : false),
    enabled: role !== undefined,
    ...ONCE,
  });
  return (
    <ReactFlowProvider>
      <title>{`${name} · fanfold`}</title>
      {data ? (
        <Editor {...data} />
      ) : (
        <main className="sheet">
          <Link href="/workflows">Workflows</Link>
          <Problem error={error} />
        </main>
      )}
    </ReactFlowProvider>
  );
}
