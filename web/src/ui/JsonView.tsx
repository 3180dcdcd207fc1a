// Shows JSON as it was recorded. A large value is cut short, and is copied and saved whole.

import { useMutation } from "@tanstack/react-query";
import { Check, Copy, Download } from "lucide-react";
import { useMemo } from "react";
import { indented } from "../api/jsonText";
import { Problem } from "./Problem";
import { copy, download } from "./saving";

export const MOST_SHOWN = 20_000;

interface Props {
  text: string;
  name: string;
  /** Give this if `text` is only the start. */
  readWhole?: () => Promise<string>;
}

export function JsonView({ text, name, readWhole }: Props) {
  const shown = useMemo(() => indented(text.slice(0, MOST_SHOWN)), [text]);
  const take = useMutation({
    mutationFn: async (way: "copy" | "download") => {
      const whole = readWhole ? await readWhole() : text;
      if (way === "copy") await copy(whole);
      else download(new Blob([whole], { type: "application/json" }), `${name}.json`);
    },
  });
  return (
    <>
      <pre>{shown}</pre>
      <p className="row quiet tools">
        <button
          disabled={take.isPending}
          onClick={() => take.mutate("copy")}
          onBlur={() => take.isSuccess && take.reset()}
        >
          {take.isSuccess && take.variables === "copy" ? <Check aria-label="Copied" /> : <Copy />} Copy
        </button>
        <button disabled={take.isPending} onClick={() => take.mutate("download")}>
          <Download /> Download
        </button>
        {(readWhole || text.length > MOST_SHOWN) && "Only the start is shown. These give all of it."}
      </p>
      <Problem error={take.error} />
    </>
  );
}
