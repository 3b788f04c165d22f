import type { ChatStorage } from '../client/storage';
import { type Entry, type Outbox, OutboxSchema } from '../formats/outbox';
import type { TurnRecord } from '../formats/turn-record';
import { upgradeOutbox } from '../formats/upgrade';
import { read } from '../util/schema';
import { isBeingRead } from './outbox';
import type { State } from './state';

const KEEP_MS = 86_400_000;

export function isExpired({ at }: Entry): boolean {
  return Date.now() - at > KEEP_MS;
}

function readOutbox(storage: ChatStorage, turn?: TurnRecord): Outbox {
  const { entries = [], revision } = read(OutboxSchema, upgradeOutbox(storage.read(storage.outboxKey), turn)) ?? {};
  return { v: 2, revision, entries: entries.filter((entry) => !isExpired(entry)) };
}

/** What a page finds when it opens a chat. */
export function openOutbox(storage: ChatStorage): Outbox {
  return readOutbox(storage, storage.readTurn());
}

/** Writes only what has changed, since another tab may keep its entries in the same storage. */
export function saveOutbox(storage: ChatStorage, before: Entry[], { outbox: after, seen, user }: State): void {
  const keyOf = (entry: Entry) => `${entry.kind} ${entry.requestId}`;
  const own = new Set([...before, ...after].map(keyOf));
  const { entries: stored, revision: storedRevision } = readOutbox(storage);
  const revision = seen ?? storedRevision;
  const storedKeys = new Set(stored.map(keyOf));
  const isKept = (entry: Entry) =>
    (!before.includes(entry) || storedKeys.has(keyOf(entry))) &&
    !isBeingRead(entry) &&
    !(entry.kind === 'answer' && (entry.status === 'given' || entry.status === 'accepted'));
  const entries = [
    ...after.filter(isKept).map((entry) => ({ ...entry, user: user ?? storage.lastUser })),
    ...stored.filter((entry) => !own.has(keyOf(entry))),
  ];
  if (entries.length === 0) {
    storage.remove(storage.outboxKey);
  } else {
    storage.write(storage.outboxKey, { v: 2, revision, entries }, withFewer({ v: 2, revision, entries }));
  }
}

/** The outbox without its largest entry, then without the next, and so on. */
function* withFewer(outbox: Outbox): Generator<Outbox> {
  const lengths = new Map(outbox.entries.map((entry) => [entry, JSON.stringify(entry).length]));
  for (const [largest] of [...lengths].sort(([, a], [, b]) => b - a)) {
    lengths.delete(largest);
    yield { ...outbox, entries: [...lengths.keys()] };
  }
}
