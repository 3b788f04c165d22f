import type { ChatState } from '../formats/chat-record';
import { MessageSchema } from '../genkit/protocol';
import {
  type ChatRef,
  type Content,
  type Head,
  type Header,
  lastingRequestIdOf,
  type NewSnapshot,
  type Place,
  type Slice,
  type TooLarge,
  type TurnStore,
  toClosedStatus,
  toHeader,
  toSnapshot,
  withFirstHeartbeat,
} from '../server/store';
import { read } from '../util/schema';
import type { Changes } from './changes';
import type { Query } from './database';
import {
  type Field,
  isHash,
  joinRow,
  noPieces,
  type Pieces,
  rowsAreMissing,
  splitRow,
  toFields,
  toState,
  toStretches,
  without,
} from './pieces';
import {
  countLinks,
  insertRow,
  type Lookup,
  markAsClosed,
  type Row,
  readHashes,
  readItems,
  readRow,
  readRowsBefore,
  readRunningRows,
  toRevision,
  updateRow,
} from './rows';
import { SnapshotWatches } from './snapshot-watches';

const HEADER_FIELDS = ['sessionId', 'genkitChat'];
/** No row has this revision, so a watch that begins with it hears how things stand. */
const UNSEEN = 'unseen';

/** A snapshot's row, with the fields of its state other than those of the header. */
interface Stored {
  row: Row;
  fields: Field[];
  head: Head;
  tail?: Tail;
}

/** The chat server's `TurnStore`, on the rows that the Genkit session store uses. */
export class PostgresTurns implements TurnStore {
  private readonly stored = new WeakMap<Head, Stored>();
  /** What each running turn last wrote. Its next write goes on from there, and is refused if another came between. */
  private readonly lastWrites = new WeakMap<Head, Stored>();
  private readonly watches: SnapshotWatches<Head | undefined>;
  /** What to add to `performance.now()` to get the database's time. */
  private clockOffset = performance.timeOrigin;

  constructor(
    private readonly query: Query,
    private readonly changes: Changes,
  ) {
    this.watches = new SnapshotWatches(query, changes, async (snapshotId) => (await this.find({ snapshotId }))?.head);
  }

  now(): number {
    return performance.now() + this.clockOffset;
  }

  async head(chat: ChatRef, snapshotId?: string): Promise<Head | undefined> {
    return (await this.findIn(chat, snapshotId))?.head;
  }

  async findChatId(snapshotId: string): Promise<string | undefined> {
    return (await this.find({ snapshotId }))?.head.chatId || undefined;
  }

  async findRequest({ chatId }: ChatRef, requestId: string): Promise<Head | undefined> {
    return (await this.find({ chatId, requestId }))?.head;
  }

  async headsBefore(head: Head, count: number): Promise<Head[]> {
    const later = this.stored.get(head)?.row;
    const rows = later ? await readRowsBefore(this.query, later, count) : [];
    return Promise.all(rows.map(async (row) => (await this.toStored(row, row.now)).head));
  }

  async running(): Promise<Head[]> {
    const heads: Head[] = [];
    for (const row of await readRunningRows(this.query)) {
      const { head } = await this.toStored(row, row.now);
      await (head.status === 'pending' ? heads.push(head) : markAsClosed(this.query, row));
    }
    return heads;
  }

  async read(_chat: ChatRef, head: Head, offset: number, maxBytes: number): Promise<Slice | TooLarge | undefined> {
    for (let stored = this.stored.get(head); stored; stored = await this.newerThan(stored)) {
      const { row, fields } = stored;
      const lists = await readItems(this.query, row.chat, toStretches(fields, stored.head.length - offset), maxBytes);
      if (lists === 'too-large') {
        return lists;
      }
      if (lists) {
        const { anchors } = lists[fields.findIndex(({ name }) => name === 'messages')] ?? {};
        return { head: stored.head, offset, anchors, state: { messages: [], ...toState(fields, lists) } };
      }
    }
    return undefined;
  }

  async readBefore(chat: ChatRef, head: Head, { position, anchor }: Place, count: number, maxBytes: number) {
    const row = this.stored.get(head)?.row;
    const stretch = { last: anchor ?? null, count: Math.min(count, position) };
    const lists = row && anchor && isHash(anchor) && (await readItems(this.query, row.chat, [stretch], maxBytes));
    if (lists === 'too-large') {
      return lists;
    }
    const [list] = lists || [];
    if (list) {
      return { messages: list.items.flatMap((item) => read(MessageSchema, item) ?? []), anchors: list.anchors };
    }
    // A running turn may have rewritten the messages that the anchor was among.
    const slice = position <= head.length ? await this.read(chat, head, position - stretch.count, maxBytes) : undefined;
    return slice === 'too-large'
      ? slice
      : slice && {
          messages: slice.state.messages?.slice(0, stretch.count) ?? [],
          anchors: slice.anchors?.slice(0, stretch.count),
        };
  }

  async create(chat: ChatRef, { header, basis, title, entry, ...content }: NewSnapshot): Promise<Head | undefined> {
    const shared = basis && this.stored.get(basis);
    const change = await diffState(this.query, shared, content);
    if (!change) {
      const newer = shared && (await this.newerThan(shared));
      return newer && this.create(chat, { header, basis: newer.head, title, ...content });
    }
    const stamped = withFirstHeartbeat(header, this.now());
    const listing = { key: shared?.row.chat, id: chat.chatId, ...header.record, title, entry };
    const row = await insertRow(
      this.query,
      this.toRowWrite(stamped, change.fields, change.added),
      listing,
      lastingRequestIdOf(header),
    );
    return row ? (await this.noteWrite(row)).head : this.head(chat, header.snapshotId);
  }

  async update(
    chat: ChatRef,
    known: Head,
    changeHeader: (current: Head) => Header | undefined,
    content?: Content,
  ): Promise<Head | undefined> {
    // A heartbeat alone reads the row, which keeps the clock right.
    const assumed = content && this.assumeUnchanged(known);
    let stored = assumed && changeHeader(assumed.head) ? assumed : await this.findIn(chat, known.snapshotId);
    for (; stored; stored = await this.newerThan(stored)) {
      const header = changeHeader(stored.head);
      if (!header) {
        return stored.head;
      }
      const change = content ? await diffState(this.query, stored, content) : noChange();
      if (!change) {
        continue;
      }
      const fields = [...new Map([...stored.fields, ...change.fields].map((field) => [field.name, field])).values()];
      const row = await updateRow(
        this.query,
        this.toRowWrite(header, fields, change.added),
        stored.row,
        change.dropped,
      );
      if (row) {
        const written = await this.noteWrite(row);
        this.lastWrites.set(known, { ...written, tail: change.tail });
        return written.head;
      }
    }
    return undefined;
  }

  watch(_chat: ChatRef, snapshotId: string, listener: (head: Head | undefined) => void, signal: AbortSignal): void {
    signal.addEventListener('abort', this.watches.watch(snapshotId, UNSEEN, listener));
  }

  private assumeUnchanged(known: Head): Stored | undefined {
    const last = this.lastWrites.get(known) ?? this.stored.get(known);
    return last && { ...last, head: { ...last.head, readAt: this.now() } };
  }

  private async findIn({ chatId }: ChatRef, snapshotId: string | undefined): Promise<Stored | undefined> {
    const stored = await this.find(snapshotId ? { snapshotId } : { chatId });
    return stored?.head.chatId === chatId ? stored : undefined;
  }

  private async find(lookup: Lookup): Promise<Stored | undefined> {
    const askedAt = performance.now();
    const { row, now } = await readRow(this.query, lookup);
    // The database read its clock at some time in between, so a slow reply must not spoil what a quick one has told.
    this.clockOffset = Math.min(Math.max(this.clockOffset, now - performance.now()), now - askedAt);
    return row && this.toStored(row, now);
  }

  /** For when a row's pieces are gone or its update was refused: it has been saved again, or deleted. */
  private async newerThan({ row, head }: Stored): Promise<Stored | undefined> {
    const newer = await this.find({ snapshotId: head.snapshotId });
    // After a delete the id may be another user's.
    if (newer?.row.key !== row.key) {
      return undefined;
    }
    return newer.row.revision === row.revision ? Promise.reject(rowsAreMissing()) : newer;
  }

  private async toStored(row: Row, readAt: number): Promise<Stored> {
    const { snapshot, fields = [] } = splitRow(row.json);
    const messages = fields.find(({ name }) => name === 'messages');
    const inHeader = fields.filter(({ name }) => HEADER_FIELDS.includes(name));
    // Release 0.2 notes no length, and keeps a long record outside the row.
    const length =
      messages && 'list' in messages ? (messages.length ?? (await countLinks(this.query, row.chat, messages.list))) : 0;
    const lists = await readItems(this.query, row.chat, toStretches(inHeader));
    if (!lists) {
      // Without its record the chat would look as if it had no owner.
      const newer = await readRow(this.query, { snapshotId: snapshot.snapshotId });
      return newer.row && newer.row.json !== row.json
        ? this.toStored(newer.row, newer.now)
        : Promise.reject(rowsAreMissing());
    }
    const state: ChatState = toState(inHeader, lists);
    const head = { ...toHeader({ ...snapshot, state }), length, readAt };
    const stored = { row, head, fields: fields.filter((field) => !inHeader.includes(field)) };
    this.stored.set(head, stored);
    return stored;
  }

  private toRowWrite(header: Header, fields: Field[], added: Pieces) {
    const { state, ...snapshot } = toSnapshot(header, {});
    const { snapshotId } = header;
    const row = joinRow(snapshot, [...fields, ...toFields({ ...state }).fields]);
    return {
      ...row,
      snapshotId,
      added,
      closedAs: header.status === 'pending' ? null : toClosedStatus(header),
      notification: this.changes.notificationFor(snapshotId),
    };
  }

  private async noteWrite(row: Row): Promise<Stored> {
    const stored = await this.toStored(row, this.now());
    this.watches.noteWrite(stored.head.snapshotId, toRevision(row), () => stored.head);
    return stored;
  }
}

/** A row's state from one message on. A turn that has written it knows it, and need not read it for its next write. */
interface Tail {
  offset: number;
  /** The fields that it covers. */
  names: string[];
  /** The link that the messages before it end in. */
  last: string | null;
  pieces: Pieces;
}

interface OldState {
  row: { chat: string };
  head: { length: number };
  fields: Field[];
  tail?: Tail;
}

export interface StateChange {
  fields: Field[];
  added: Pieces;
  dropped: Pieces;
  tail?: Tail;
}

function noChange(): StateChange {
  return { fields: [], added: noPieces(), dropped: noPieces() };
}

/** Nothing is sent which the chat has already. Gives `undefined` if the old state's rows are gone. */
async function diffState(
  query: Query,
  old: OldState | undefined,
  { offset, state }: Content,
): Promise<StateChange | undefined> {
  const names = Object.keys(state);
  const isKnown = old?.tail?.offset === offset && old.tail.names.join() === names.join();
  const before = isKnown ? old.tail : await readTail(query, old, offset, names);
  if (!before) {
    return undefined;
  }
  const { fields, ...pieces } = toFields(state, { last: before.last, length: offset });
  return {
    fields,
    added: without(pieces, before.pieces),
    dropped: without(before.pieces, pieces),
    tail: { ...before, pieces },
  };
}

/** Reads only hashes. */
async function readTail(
  query: Query,
  old: OldState | undefined,
  offset: number,
  names: string[],
): Promise<Tail | undefined> {
  const replaced = old?.fields.filter(({ name }) => names.includes(name)) ?? [];
  const stretches = toStretches(replaced, (old?.head.length ?? 0) - offset);
  const found = await readHashes(query, old?.row.chat ?? '', stretches);
  const last = found?.anchors[replaced.findIndex(({ name }) => name === 'messages')] ?? null;
  return found && { offset, names, last, pieces: found.pieces };
}
