// The ids that are made of other ids: of streams, of revisions, and of the state before a message.
import * as v from 'valibot';
import { read } from '../util/schema';

/** The revision of a chat that does not exist. */
export const NO_CHAT = '';
/** How the phase of a running turn begins. */
export const RUNNING = 'running-';
const PREFIX = 'before~';

export interface StreamName {
  sessionId: string;
  key: string;
  attempt: number;
}

/** The chat server's stream ids are `<session id in hex>~<key>`, and after a takeover `~<attempt>` too. */
export function toStreamId(sessionId: string, key: string, attempt = 0): string {
  // No dot, which a key of Firebase cannot have.
  return [toHex(sessionId), key, attempt || []].flat().join('~');
}

/** It fits in a header, a path and a document's name, whatever the id holds. */
export function toHex(sessionId: string): string {
  return sessionId
    .split('')
    .map((unit) => unit.charCodeAt(0).toString(16).padStart(4, '0'))
    .join('');
}

/** Gives `undefined` for any other id. It also reads a file's name, which has a dot, as have the stream ids of release 0.3. */
export function parseStreamId(streamId: string): StreamName | undefined {
  const [, hex, key, attempt = 0] = /^((?:[\da-f]{4})+)[~.]([\w-]+)(?:~(\d+))?$/.exec(streamId) ?? [];
  if (hex === undefined || key === undefined) {
    return undefined;
  }
  return {
    sessionId: hex.replace(/.{4}/g, (unit) => String.fromCharCode(Number.parseInt(unit, 16))),
    key,
    attempt: Number(attempt),
  };
}

/** A revision is `<phase>.<time of creation>.<snapshot id>` of a chat's latest turn. The phase also changes with a rename or `updateChat`. */
export function isRunningAt(revision: string | undefined): boolean {
  return revision?.startsWith(RUNNING) ?? false;
}

/** Whether a user who saw one revision has seen the turn of another. That turn may have ended since, as by their own Stop. */
export function hasSeenTurnOf(seen: string | undefined, revision: string | undefined): boolean {
  const turnAt = (each = '') => each.slice(each.indexOf('.'));
  return seen !== undefined && turnAt(seen) === turnAt(revision);
}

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
