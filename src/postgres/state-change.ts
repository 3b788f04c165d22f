// What a turn's write adds to a chat's pieces, and what it drops.
import type { Content } from '../server/chat/store/turn-store';
import type { Query } from './database';
import { type Field, lastLinkOf, noPieces, type Pieces, toFields, without } from './snapshot-parts';
import { readLinks, type Stretch } from './turn-rows';

/** A row's state from one message on. A turn that has written it knows it, and need not read it for its next write. */
export interface Tail {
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

export function noChange(): StateChange {
  return { fields: [], added: noPieces(), dropped: noPieces() };
}

/** Nothing is sent which the chat has already. Gives `undefined` if the old state's rows are gone. */
export async function diffState(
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
  const lists = old ? await readLinks(query, old.row.chat, toStretches(replaced, old.head.length - offset)) : [];
  if (!lists) {
    return undefined;
  }
  const pieces = noPieces();
  for (const { hash, previous, item } of lists.flat()) {
    pieces.links.set(hash, { previous, item });
    pieces.items.set(item, '');
  }
  const index = replaced.findIndex(({ name }) => name === 'messages');
  const [messages, firstReplaced] = [replaced[index], lists[index]?.[0]];
  const last = firstReplaced ? firstReplaced.previous : messages && lastLinkOf(messages);
  return { offset, names, last: last ?? null, pieces };
}

/** The last messages, and all of each other field. */
export function toStretches(fields: Field[], messageCount: number): Stretch[] {
  return fields.map((field) => ({
    last: lastLinkOf(field),
    count: field.name === 'messages' ? Math.max(messageCount, 0) : undefined,
  }));
}
