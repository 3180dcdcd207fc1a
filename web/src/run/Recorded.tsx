// A run's input, its result, and the files that it wrote.

import { useMutation, useQuery } from "@tanstack/react-query";
import { Download } from "lucide-react";
import { runPath } from "../api/client";
import { useRows } from "../api/queries";
import type { WrittenFile } from "../api/types";
import { counted } from "../ui/format";
import { JsonView, MOST_SHOWN } from "../ui/JsonView";
import { Paged } from "../ui/Paged";
import { Problem } from "../ui/Problem";
import { download } from "../ui/saving";
import { Section } from "../ui/Section";
import { useRun } from "./context";
import { getBlob } from "./queries";

const LOSSES = {
  replaced: "It has been replaced since this run wrote it.",
  gone: "It is gone, or out of the server's reach.",
};

/** Either may be hundreds of megabytes, so all of it is read only on request. */
export function RunValue({ part, title }: { part: "input" | "output"; title: string }) {
  const { run } = useRun();
  const path = runPath(run.id, `/${part}`);
  const { data, error } = useQuery({
    queryKey: [part, run.id, run.created, run.tries.length],
    async queryFn({ signal }) {
      const start = await getBlob(path, { most_bytes: MOST_SHOWN + 1 }, signal);
      return { text: await start.text(), isCut: start.size > MOST_SHOWN };
    },
    staleTime: Infinity,
  });
  const readWhole = async () => (await getBlob(path)).text();
  return (
    <Section title={title}>
      {data && <JsonView text={data.text} name={`${run.id}.${part}`} readWhole={data.isCut ? readWhole : undefined} />}
      <Problem error={error} />
    </Section>
  );
}

export function Files() {
  const files = useRows<WrittenFile>(runPath(useRun().run.id, "/files"), "files", {});
  if (!files.data?.length && !files.error) return null;
  return (
    <Section title="Files">
      <Paged rows={files}>
        {(rows) => rows.map((file) => <FileCard key={`${file.address} ${file.path} ${file.sha256}`} file={file} />)}
      </Paged>
    </Section>
  );
}

function FileCard({ file: { address, path, count, state } }: { file: WrittenFile }) {
  const { run } = useRun();
  const save = useMutation({
    mutationFn: async () =>
      download(await getBlob(runPath(run.id, "/file"), { address, path }), path.split("/").at(-1)!),
  });
  return (
    <div className="card" role="group" aria-label={`File ${path}`}>
      <p className="row tools">
        <strong className="mono">{path}</strong>
        <span className="quiet">
          {counted(count, "row")} from {address}
        </span>
        {state === "intact" && (
          <button className="push" disabled={save.isPending} onClick={() => save.mutate()}>
            <Download /> Download
          </button>
        )}
      </p>
      {state === "intact" ? <Problem error={save.error} /> : <p className="notice">{LOSSES[state]}</p>}
    </div>
  );
}
