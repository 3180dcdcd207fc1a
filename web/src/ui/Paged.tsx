// Shows the rows read so far, and offers the next page.

import type { ReactNode } from "react";
import type { Rows } from "../api/queries";
import { Problem } from "./Problem";

interface Props<Row> {
  rows: Rows<Row>;
  empty?: ReactNode;
  children: (rows: Row[]) => ReactNode;
}

export function Paged<Row>({ rows, empty, children }: Props<Row>) {
  return (
    <>
      {rows.isPending && empty && <p className="empty">Loading…</p>}
      {rows.data?.length === 0 && !rows.hasNextPage && empty && <p className="empty">{empty}</p>}
      {!!rows.data?.length && children(rows.data)}
      <Problem error={rows.error} />
      {rows.hasNextPage && (
        <button className="more" onClick={() => void rows.fetchNextPage()}>
          Show more
        </button>
      )}
    </>
  );
}
