const PREFIX = 'before~';

/** A snapshot id that `rewindable` resolves to the state before a message. A plain store does not find it. */
export function snapshotBefore(sessionId: string, messageId: string): string {
  // Stores use ids as file names.
  return PREFIX + encodeURIComponent(JSON.stringify([sessionId, messageId]));
}

export function parseSnapshotBefore(
  snapshotId: string | undefined,
): { sessionId: string; messageId: string } | undefined {
  if (!snapshotId?.startsWith(PREFIX)) return undefined;
  const [sessionId, messageId]: unknown[] = JSON.parse(decodeURIComponent(snapshotId.slice(PREFIX.length)));
  return { sessionId: String(sessionId), messageId: String(messageId) };
}
