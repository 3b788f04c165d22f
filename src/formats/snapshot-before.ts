import * as v from 'valibot';
import { read } from '../util/schema';

const PREFIX = 'before~';

/** A snapshot id that `rewindable` resolves to the state before a message. A plain store does not find it. */
export function snapshotBefore(sessionId: string, messageId: string): string {
  // Stores use ids as file names.
  return PREFIX + encodeURIComponent(JSON.stringify([sessionId, messageId]));
}

export function isSnapshotBefore(snapshotId: string | undefined): snapshotId is string {
  return snapshotId?.startsWith(PREFIX) ?? false;
}

/** Gives `undefined` for a malformed id. */
export function parseSnapshotBefore(snapshotId: string): { sessionId: string; messageId: string } | undefined {
  try {
    const json: unknown = JSON.parse(decodeURIComponent(snapshotId.slice(PREFIX.length)));
    const ids = read(v.tuple([v.pipe(v.string(), v.regex(/\S/)), v.string()]), json);
    return ids && { sessionId: ids[0], messageId: ids[1] };
  } catch {
    return undefined;
  }
}
