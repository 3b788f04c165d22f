const PATIENCE_MS = 1500;
const MAX_LENGTH = 1 << 20;

/** Reads what is left of a body, and hangs up on one that is endless. Never rejects. */
export async function drain(reader: ReadableStreamDefaultReader<Uint8Array>): Promise<string> {
  const timer = setTimeout(hangUp, PATIENCE_MS, reader);
  const decoder = new TextDecoder();
  let text = '';
  while (text.length < MAX_LENGTH) {
    const read = await reader.read().catch(() => undefined);
    if (!read?.value) break;
    text += decoder.decode(read.value, { stream: true });
  }
  clearTimeout(timer);
  hangUp(reader);
  return text;
}

export function hangUp(reader: ReadableStreamDefaultReader<Uint8Array>): void {
  // Cancelling rejects only when the connection is already broken.
  reader.cancel().catch(() => {});
}
