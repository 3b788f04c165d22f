// Each Genkit snapshot holds the whole history. Taken apart by content, all that a chat's snapshots share is stored once.
import { createHash } from 'node:crypto';
import { GenkitChatError } from '../genkit/genkit-chat-error';
import { fieldsOf, isRecord } from '../util/json';

/** The fields of the state that grow item by item. */
const LIST_FIELDS = ['messages', 'artifacts', 'genkitChatForks'];
/** Any other field stays in the snapshot's own row up to this length, where rows of its own would cost more. */
const MAX_INLINE_LENGTH = 400;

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
type Field = { name: string } & ({ value: unknown } | { list: string | null } | { single: string | null });

export function takeApart(snapshot: { state?: unknown }): Pieces & { json: string; heads: string[] } {
  const pieces: Pieces = { links: new Map(), items: new Map() };
  const { state } = snapshot;
  const fields = Object.entries(fieldsOf(state)).flatMap(([name, value]): Field | [] => {
    if (LIST_FIELDS.includes(name) && Array.isArray(value)) {
      return {
        name,
        list: addList(
          value.map((item) => JSON.stringify(item ?? null)),
          pieces,
        ),
      };
    }
    const json = JSON.stringify(value);
    // JSON has no form for `undefined` or a function, and leaves the field out.
    if (json === undefined) {
      return [];
    }
    return json.length > MAX_INLINE_LENGTH ? { name, single: addList([json], pieces) } : { name, value };
  });
  const heads = fields.flatMap((field) => headOf(field) ?? []);
  return { ...pieces, heads, json: JSON.stringify(isRecord(state) ? { ...snapshot, state: { fields } } : snapshot) };
}

export function putTogether(json: string, pieces: Pieces): unknown {
  const snapshot: { state?: { fields: Field[] } } = JSON.parse(json);
  if (!isRecord(snapshot.state)) {
    return snapshot;
  }
  const entries = snapshot.state.fields.map((field) => {
    if ('value' in field) {
      return [field.name, field.value];
    }
    const items = readList(headOf(field), pieces);
    return [field.name, 'list' in field ? items : items[0]];
  });
  return { ...snapshot, state: Object.fromEntries(entries) };
}

function headOf(field: Field): string | null {
  if ('list' in field) {
    return field.list;
  }
  return 'single' in field ? field.single : null;
}

function addList(jsons: string[], { links, items }: Pieces): string | null {
  let previous: string | null = null;
  for (const json of jsons) {
    const item = hashOf(json);
    const hash = hashOf(`${previous}${item}`);
    items.set(item, json);
    links.set(hash, { previous, item });
    previous = hash;
  }
  return previous;
}

function readList(head: string | null, { links, items }: Pieces): unknown[] {
  const list: unknown[] = [];
  for (let hash = head; hash !== null; ) {
    const link = links.get(hash);
    const json = link && items.get(link.item);
    if (!link || json === undefined) {
      throw new GenkitChatError('DATA_LOSS', 'Rows of this chat are missing from the database.');
    }
    list.push(JSON.parse(json));
    hash = link.previous;
  }
  return list.reverse();
}

/** 128 bits of SHA-256, written as the `uuid` column that holds them. */
function hashOf(text: string): string {
  const hex = createHash('sha256').update(text).digest('hex');
  return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-${hex.slice(12, 16)}-${hex.slice(16, 20)}-${hex.slice(20, 32)}`;
}
