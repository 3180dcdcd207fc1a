// Hands data over to the user: as a file, or on the clipboard.

export function download(content: Blob, name: string) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(content);
  link.download = name;
  link.click();
  URL.revokeObjectURL(link.href);
}

export async function copy(text: string) {
  if (isSecureContext) return navigator.clipboard.writeText(text);
  // A page that comes over plain HTTP from another machine has only the older way.
  const fill = (event: ClipboardEvent) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const isCopied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  if (!isCopied) throw new Error("The browser does not allow copying here. Download it instead.");
}
