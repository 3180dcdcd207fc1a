// Opens a workflow in the editor.

import "../styles/editor.css";
import { useQuery } from "@tanstack/react-query";
import { ReactFlowProvider } from "@xyflow/react";
import { Link } from "wouter";
import { useAnswer, useRole } from "../api/queries";
import { Problem } from "../ui/Problem";
import { openBuffer } from "./Buffer";
import { Editor } from "./Editor";
import type { Schema } from "./model/schema";

/** What is being edited is never fetched again behind the user's back, nor kept for a later visit. */
const ONCE = { staleTime: Infinity, gcTime: 0, structuralSharing: false };

export default function EditorPage({ name }: { name: string }) {
  const role = useRole();
  const schema = useAnswer<Schema>("/api/schema");
  const buffer = useQuery({
    queryKey: ["buffer", name],
    queryFn: () => openBuffer(name, role === "editor"),
    enabled: role !== undefined,
    ...ONCE,
  });
  return (
    <ReactFlowProvider>
      <title>{`${name} · fanfold`}</title>
      {buffer.data && schema.data ? (
        <Editor buffer={buffer.data} schema={schema.data} />
      ) : (
        <main className="sheet">
          <Link href="/workflows">Workflows</Link>
          <Problem error={buffer.error ?? schema.error} />
        </main>
      )}
    </ReactFlowProvider>
  );
}
