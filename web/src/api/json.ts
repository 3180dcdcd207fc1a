// Reads JSON without rounding whole numbers, such as 64-bit ids, that a double cannot hold.

const { rawJSON } = JSON as { rawJSON?: (text: string) => unknown };

/** Such a number comes back as an opaque value that `JSON.stringify` writes as it was read. */
export function parseJson<Value>(text: string): Value {
  if (!rawJSON || !/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_key, value, context?: { source: string }) =>
    context && typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER ? rawJSON(context.source) : value,
  );
}
