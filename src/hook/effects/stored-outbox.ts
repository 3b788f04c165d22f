import type { ChatStorage } from '../../client/storage';
import { type Entry, type Outbox, OutboxSchema } from '../../formats/outbox';
import { isQuestion } from '../../history/ui-messages';
import { read } from '../../util/schema';

const KEEP_MS = 86_400_000;

export function isExpired({ at }: Entry): boolean {
  return Date.now() - at > KEEP_MS;
}

function readOutbox(storage: ChatStorage): Outbox {
  const { entries = [], revision } = read(OutboxSchema, storage.read(storage.outboxKey)) ?? {};
  return { v: 1, revision, entries: entries.filter((entry) => !isExpired(entry)) };
}

/** What a page finds when it opens a chat. Release 0.2, and plain `useChat`, keep only the turn in flight. */
export function openOutbox(storage: ChatStorage): Outbox {
  const outbox = readOutbox(storage);
  const record = storage.readTurn();
  if (storage.read(storage.outboxKey) || !record || record.isFollowed) {
    return outbox;
  }
  const at = Date.now();
  const status = record.streamId ? 'accepted' : 'sending';
  const questions = record.questions
    .filter(isQuestion)
    .map((message): Entry => ({ kind: 'ask', id: message.id, at, message, status }));
  return { v: 1, entries: [{ kind: 'turn', id: record.requestId ?? '', at }, ...questions] };
}

/** Writes only what has changed, since another tab may keep its entries in the same storage. */
export function saveOutbox(storage: ChatStorage, before: Entry[], after: Entry[], revision: string | undefined): void {
  const keyOf = ({ kind, id }: Entry) => `${kind} ${id}`;
  const own = new Set([...before, ...after].map(keyOf));
  const stored = readOutbox(storage).entries;
  const storedKeys = new Set(stored.map(keyOf));
  const isKept = (entry: Entry) => (!before.includes(entry) || storedKeys.has(keyOf(entry))) && !isBeingRead(entry);
  const entries = [...after.filter(isKept), ...stored.filter((entry) => !own.has(keyOf(entry)))];
  if (entries.length === 0) {
    storage.remove(storage.outboxKey);
  } else {
    storage.write(storage.outboxKey, { v: 1, revision, entries }, withFewer({ v: 1, revision, entries }));
  }
}

/** A `FileList` has no form as JSON. */
function isBeingRead(entry: Entry): boolean {
  return entry.kind === 'queued' && entry.message.files !== undefined && !Array.isArray(entry.message.files);
}

/** The outbox without its largest entry, then without the next, and so on. */
function* withFewer(outbox: Outbox): Generator<Outbox> {
  const lengths = new Map(outbox.entries.map((entry) => [entry, JSON.stringify(entry).length]));
  for (const [largest] of [...lengths].sort(([, a], [, b]) => b - a)) {
    lengths.delete(largest);
    yield { ...outbox, entries: [...lengths.keys()] };
  }
}
