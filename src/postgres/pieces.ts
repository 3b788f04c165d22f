// Each Genkit snapshot holds the whole history. Taken apart by content, all that a chat's snapshots share is stored once.

import { createHash } from 'node:crypto';
import { GenkitChatError } from '../genkit/errors';
import type { ChatSnapshot } from '../server/store';
import { isRecord } from '../util/json';

/** The fields of the state that grow item by item. */
const LIST_FIELDS = ['messages', 'artifacts', 'genkitChatForks'];
/** Any other field stays in the snapshot's own row up to this length, where rows of its own would cost more. */
const MAX_INLINE_LENGTH = 400;
/** These stay there at any length: so that the row alone tells whose the chat is, and so that a body can be erased. */
const ROW_FIELDS = ['genkitChat', 'genkitChatBody'];

/** A list's last item, and the link to the list before it. Two lists that begin alike share those links. */
export interface Link {
  previous: string | null;
  item: string;
}

/** Both by hash. An item is JSON text. */
export interface Pieces {
  links: Map<string, Link>;
  items: Map<string, string>;
}

/** A field of the state: in the row itself, or as the last link of a list. A single value is a list of one. */
export type Field = { name: string } & (
  | { value: unknown }
  | { list: string | null; length?: number }
  | { single: string | null }
);

/** The part of a list that is stored already. */
interface Prefix {
  last: string | null;
  length: number;
}

const NO_PREFIX: Prefix = { last: null, length: 0 };

export function noPieces(): Pieces {
  return { links: new Map(), items: new Map() };
}

export function without(pieces: Pieces | undefined, others: Pieces | undefined): Pieces {
  return {
    links: new Map([...(pieces?.links ?? [])].filter(([hash]) => !others?.links.has(hash))),
    items: new Map([...(pieces?.items ?? [])].filter(([hash]) => !others?.items.has(hash))),
  };
}

export function takeApart(snapshot: { state?: unknown }): Pieces & { json: string; heads: string[] } {
  if (!isRecord(snapshot.state)) {
    return { ...noPieces(), json: JSON.stringify(snapshot), heads: [] };
  }
  const { fields, ...pieces } = toFields(snapshot.state);
  return { ...pieces, ...joinRow(snapshot, fields) };
}

/** The state's messages are those that follow `earlierMessages`. */
export function toFields(state: object, earlierMessages = NO_PREFIX): Pieces & { fields: Field[] } {
  const pieces = noPieces();
  const fields = Object.entries(state).flatMap(([name, value]): Field | [] => {
    if (LIST_FIELDS.includes(name) && Array.isArray(value)) {
      const { last, length } = name === 'messages' ? earlierMessages : NO_PREFIX;
      const jsons = value.map((item) => JSON.stringify(item ?? null));
      return { name, list: addList(last, jsons, pieces), length: length + jsons.length };
    }
    const json = JSON.stringify(value);
    // JSON has no form for `undefined` or a function, and leaves the field out.
    if (json === undefined) {
      return [];
    }
    const isInline = json.length <= MAX_INLINE_LENGTH || ROW_FIELDS.includes(name);
    return isInline ? { name, value } : { name, single: addList(null, [json], pieces) };
  });
  return { ...pieces, fields };
}

export function joinRow(snapshot: object, fields: Field[]): { json: string; heads: string[] } {
  return {
    json: JSON.stringify({ ...snapshot, state: { fields } }),
    heads: fields.flatMap((field) => lastLinkOf(field) ?? []),
  };
}

/** A snapshot without a state has no fields. */
export function splitRow(json: string): { snapshot: ChatSnapshot; fields: Field[] | undefined } {
  const snapshot = JSON.parse(json);
  return { snapshot, fields: snapshot.state?.fields };
}

/** The last `count` items of the list that ends with the link `last`. Without a count, all of them. */
export interface Stretch {
  last: string | null;
  count?: number;
}

/** All of each field, or of the messages only the last `messageCount`. */
export function toStretches(fields: Field[], messageCount?: number): Stretch[] {
  return fields.map((field) => ({
    last: lastLinkOf(field),
    count: field.name === 'messages' && messageCount !== undefined ? Math.max(messageCount, 0) : undefined,
  }));
}

/** `lists` has the items of each field's stretch. */
export function toState(fields: Field[], lists: { items: unknown[] }[]): Record<string, unknown> {
  const entries = fields.map((field, index) => {
    const items = lists[index]?.items ?? [];
    if ('value' in field) {
      return [field.name, field.value];
    }
    return [field.name, 'list' in field ? items : items[0]];
  });
  return Object.fromEntries(entries);
}

function lastLinkOf(field: Field): string | null {
  if ('list' in field) {
    return field.list;
  }
  return 'single' in field ? field.single : null;
}

export function rowsAreMissing(): GenkitChatError {
  return new GenkitChatError('DATA_LOSS', 'Rows of this chat are missing from the database.');
}

function addList(last: string | null, jsons: string[], { links, items }: Pieces): string | null {
  let previous = last;
  for (const json of jsons) {
    const item = hashOf(json);
    const hash = hashOf(`${previous}${item}`);
    items.set(item, json);
    links.set(hash, { previous, item });
    previous = hash;
  }
  return previous;
}

export function isHash(text: string): boolean {
  return /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/.test(text);
}

/** 128 bits of SHA-256, written as the `uuid` column that holds them. */
function hashOf(text: string): string {
  const hex = createHash('sha256').update(text).digest('hex');
  return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-${hex.slice(12, 16)}-${hex.slice(16, 20)}-${hex.slice(20, 32)}`;
}
