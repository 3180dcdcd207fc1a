// Reads JSON without changing its numbers. A double can hold neither a 64-bit id nor the ".0" of 2.0.

const { rawJSON } = JSON as { rawJSON?: (text: string) => unknown };

/** A whole number that would be rounded comes back as an opaque value that `JSON.stringify` writes as it was read. */
export function parseJson<Value>(text: string): Value {
  if (!rawJSON || !/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_key, value, context?: { source: string }) =>
    context && typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER ? rawJSON(context.source) : value,
  );
}

/** Every number comes back as such a value. This is for what a user has typed, which is only sent on. */
export function parseAsTyped(text: string): unknown {
  return JSON.parse(text, (_key, value, context?: { source: string }) =>
    rawJSON && context && typeof value === "number" ? rawJSON(context.source) : value,
  );
}
