// The chat server's stream ids are `<session id in hex>.<key>`, so each names the chat that it belongs to.

export function toStreamId(sessionId: string, key: string): string {
  // Hex, because an id has to fit in a header and in a document's name.
  const units = sessionId.split('').map((unit) => unit.charCodeAt(0).toString(16).padStart(4, '0'));
  return `${units.join('')}.${key}`;
}

/** Gives `undefined` for any other id. */
export function parseStreamId(streamId: string): { sessionId: string; key: string } | undefined {
  const [, hex, key] = /^((?:[\da-f]{4})+)\.([\w-]+)$/.exec(streamId) ?? [];
  if (hex === undefined || key === undefined) {
    return undefined;
  }
  return { sessionId: hex.replace(/.{4}/g, (unit) => String.fromCharCode(Number.parseInt(unit, 16))), key };
}
