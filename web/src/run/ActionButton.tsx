// A button that acts on the run.

import type { ComponentProps } from "react";
import { useRun } from "./context";

/** While it is off it keeps the focus, unlike a disabled button, and its form is not submitted. */
export function ActionButton({ isOff, onClick, ...rest }: ComponentProps<"button"> & { isOff?: boolean }) {
  const isDeaf = useRun().isHeld || isOff;
  return (
    <button
      {...rest}
      aria-disabled={isDeaf}
      onKeyDown={(event) => event.repeat && event.key === "Enter" && event.preventDefault()}
      onClick={(event) => (isDeaf ? event.preventDefault() : onClick?.(event))}
    />
  );
}
