// Works on JSON as text. Parsing would change it: `1.0` would become `1`, and keys that are numbers would move.

const PUNCTUATION = new Set("{}[],:");
const isOpening = (token: string) => token === "{" || token === "[";
const isClosing = (token: string) => token === "}" || token === "]";

/** The text is compact, as the server writes it, and may be cut off anywhere. */
function* tokensOf(text: string) {
  for (let start = 0, end = 1; start < text.length; start = end++) {
    if (text[start] === '"') {
      while (end < text.length && text[end] !== '"') end += text[end] === "\\" ? 2 : 1;
      end++;
    } else if (!PUNCTUATION.has(text[start]!)) {
      while (end < text.length && !PUNCTUATION.has(text[end]!)) end++;
    }
    yield { token: text.slice(start, end), start };
  }
}

export function indented(text: string) {
  let [written, depth, previous] = ["", 0, ""];
  for (const { token } of tokensOf(text)) {
    if (isClosing(token)) depth--;
    const startsLine = isClosing(token) ? !isOpening(previous) : isOpening(previous) || previous === ",";
    written += (startsLine ? `\n${"  ".repeat(depth)}` : previous === ":" ? " " : "") + token;
    if (isOpening(token)) depth++;
    previous = token;
  }
  return written;
}

/** The text of each member of an object or a list, by its key or its index. */
export function membersOf(text: string) {
  const members = new Map<string | number, string>();
  let [depth, from] = [0, 1];
  let key: string | undefined;
  for (const { token, start } of tokensOf(text)) {
    if (depth === 1 && token === ":") {
      key = JSON.parse(text.slice(from, start));
      from = start + 1;
    } else if (depth === 1 && (token === "," || isClosing(token)) && start > from) {
      members.set(key ?? members.size, text.slice(from, start));
      from = start + 1;
    }
    depth += Number(isOpening(token)) - Number(isClosing(token));
  }
  return members;
}
