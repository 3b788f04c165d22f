// The statements on snapshots and their pieces. Each write is one statement, so no lock waits for a reply to cross the
// network. A turn and `saveSnapshot` may write one chat, so both lock the snapshot's id first and the chat second.

import type { NewEntry } from '../formats/chat-list';
import type { ChatStatus } from '../formats/chat-wire';
import type { TooLarge } from '../server/store';
import { toEntryColumns } from './catalog';
import { type Patience, type Query, toColumn } from './database';
import type { Link, Pieces, Stretch } from './pieces';

const CLOCK = '(select extract(epoch from clock_timestamp())::float8 * 1000 as now) as clock';
const LOCK_ID = 'locked as (select pg_advisory_xact_lock(hashtextextended($1, 0)))';

export interface Row {
  chat: string;
  key: string;
  revision: number;
  json: string;
}

export type Lookup = { snapshotId: string } | { chatId: string; requestId?: string };
const BY_ID = 'select * from genkit_chat_snapshots where id = $1';
/** The latest is the one created last, by no machine's clock. */
const BY_CHAT = `
  select * from genkit_chat_snapshots where chat = (select key from genkit_chat_chats where id = $1)
  order by key desc limit 1`;
const BY_REQUEST = `
  select * from genkit_chat_snapshots where chat = (select key from genkit_chat_chats where id = $1) and request_id = $2
  order by key desc limit 1`;

/** A snapshot's own row, and the database's time in milliseconds. */
export async function readRow(query: Query, lookup: Lookup): Promise<{ row: Row | undefined; now: number }> {
  const ids = 'snapshotId' in lookup ? [lookup.snapshotId] : [lookup.chatId, lookup.requestId ?? []].flat();
  const ofChat = ids.length > 1 ? BY_REQUEST : BY_CHAT;
  const [found] = await query<Row & { now: number }>(
    `select chat::text, key::text, revision, json, now from ${CLOCK} left join (${'snapshotId' in lookup ? BY_ID : ofChat}) as snapshot on true`,
    ids.map(toColumn),
  );
  return { row: found?.key ? found : undefined, now: found?.now ?? Date.now() };
}

export function readRowsBefore(query: Query, { chat, key }: Row, count: number): Promise<(Row & { now: number })[]> {
  return query(
    `select chat::text, key::text, revision, json, now from ${CLOCK}, (
      select * from genkit_chat_snapshots where chat = $1 and key < $2 order by key desc limit $3
    ) as snapshot order by snapshot.key desc`,
    [chat, key, count],
  );
}

export function readRunningRows(query: Query): Promise<(Row & { now: number })[]> {
  return query(
    `select chat::text, key::text, revision, json, now from ${CLOCK}, genkit_chat_snapshots where is_running`,
  );
}

/** For a turn that a plain save has closed. */
export async function markAsClosed(query: Query, { chat, key, revision }: Row): Promise<void> {
  await query('update genkit_chat_snapshots set is_running = null where chat = $1 and key = $2 and revision = $3', [
    chat,
    key,
    revision,
  ]);
}

// Each `limit 1` keeps the planner to one look in the index for a link, whatever its statistics say.
const CHAIN = `
  with recursive chain as (
    select list::integer - 1 as list, 1 as depth, count, link.*
    from unnest($2::uuid[], $3::integer[]) with ordinality as wanted (hash, count, list),
      lateral (select hash, previous, item from genkit_chat_links where chat = $1 and hash = wanted.hash limit 1) as link
    where count is distinct from 0
    union all
    select list, depth + 1, count, link.* from chain,
      lateral (select hash, previous, item from genkit_chat_links where chat = $1 and hash = chain.previous limit 1) as link
    where count is distinct from depth
  )`;

/** Gives each stretch from its first item to its last, or `undefined` if rows of one are missing. */
async function walk<Step extends { previous: string | null }>(
  query: Query,
  chat: string,
  stretches: Stretch[],
  selection: string,
  patience: Patience,
  moreValues: unknown[] = [],
): Promise<Step[][] | undefined> {
  const lists = stretches.map((): Step[] => []);
  if (stretches.every(({ last, count }) => last === null || count === 0)) {
    return lists;
  }
  const rows = await query<Step & { list: number; depth: number }>(
    `${CHAIN} select list, depth, previous, ${selection}`,
    [chat, stretches.map(({ last }) => last), stretches.map(({ count }) => count ?? null), ...moreValues],
    patience,
  );
  for (const row of rows) {
    (lists[row.list] ?? [])[row.depth - 1] = row;
  }
  const isWhole = stretches.every(({ last, count }, index) => {
    const steps = lists[index] ?? [];
    return last === null || steps.length === count || steps.at(-1)?.previous === null;
  });
  return isWhole ? lists.map((steps) => steps.reverse()) : undefined;
}

/** The pieces of these stretches, whose items come back empty, and the link that each stretch follows. */
export async function readHashes(query: Query, chat: string, stretches: Stretch[]) {
  const patience = stretches.some(({ count }) => count === undefined) ? 'long' : 'usual';
  const lists = await walk<Link & { hash: string }>(query, chat, stretches, 'hash, item from chain', patience);
  const links = lists?.flat() ?? [];
  const pieces: Pieces = {
    links: new Map(links.map(({ hash, previous, item }) => [hash, { previous, item }])),
    items: new Map(links.map(({ item }) => [item, ''])),
  };
  return lists && { pieces, anchors: lists.map(([first], index) => (first ? first.previous : stretches[index]?.last)) };
}

// The length of a large value is known without reading it.
const ITEMS = `
  case when sum(octet_length(json)) over () <= $4::float8 then json when json is not null then '' end as json
  from chain left join lateral (select json from genkit_chat_items where chat = $1 and hash = chain.item limit 1) as item on true`;

interface List {
  items: unknown[];
  /** For each item, the link that the list before it ends in. */
  anchors: (string | undefined)[];
}

/** Gives `undefined` if rows are missing. */
export function readItems(query: Query, chat: string, stretches: Stretch[]): Promise<List[] | undefined>;
export function readItems(
  query: Query,
  chat: string,
  stretches: Stretch[],
  maxBytes: number,
): Promise<List[] | TooLarge | undefined>;
export async function readItems(query: Query, chat: string, stretches: Stretch[], maxBytes = Infinity) {
  const limit = Math.min(maxBytes, Number.MAX_SAFE_INTEGER);
  const lists = await walk<{ previous: string | null; json: string | null }>(query, chat, stretches, ITEMS, 'long', [
    limit,
  ]);
  if (lists?.some((steps) => steps.some(({ json }) => json === ''))) {
    return 'too-large';
  }
  if (!lists?.every((steps) => steps.every(({ json }) => json !== null))) {
    return undefined;
  }
  return lists.map((steps) => ({
    items: steps.map(({ json }): unknown => JSON.parse(json ?? '')),
    anchors: steps.map(({ previous }) => previous ?? undefined),
  }));
}

export async function countLinks(query: Query, chat: string, last: string | null): Promise<number> {
  const [row] = await query<{ count: number }>(`${CHAIN} select count(*)::integer from chain`, [chat, [last], [null]]);
  return row?.count ?? 0;
}

interface RowWrite {
  snapshotId: string;
  json: string;
  heads: string[];
  /** Those that the chat may lack. */
  added: Pieces;
  /** The channel and the payload that tell other instances of the write. */
  notification: [string, string];
}

interface TurnRowWrite extends RowWrite {
  /** `null` while the turn runs. */
  closedAs: ChatStatus | null;
}

/**
 * Follows a `snapshot` that was written. A piece that the chat had already is never dropped from now on, even if this
 * snapshot wrote it: a turn does not see the messages before its own, which may use it too.
 */
const ADD_PIECES = `
  added_items as (
    insert into genkit_chat_items (chat, written_by, hash, json)
    select chat, key, hash, json from snapshot, unnest($4::uuid[], $5::text[]) as item (hash, json)
    on conflict (chat, hash) do update set written_by = null
  ), added_links as (
    insert into genkit_chat_links (chat, written_by, hash, previous, item)
    select chat, key, hash, previous, item from snapshot, unnest($6::uuid[], $7::uuid[], $8::uuid[]) as link (hash, previous, item)
    on conflict (chat, hash) do update set written_by = null
  )
  select chat::text, key::text, revision, pg_notify($9, $10) from snapshot`;

async function write(
  query: Query,
  steps: string,
  given: RowWrite,
  moreValues: unknown[],
  patience?: Patience,
): Promise<Row | undefined> {
  const { snapshotId, json, heads, added, notification } = given;
  const links = [...added.links.values()];
  const [row] = await query<Omit<Row, 'json'>>(
    `with ${steps}, ${ADD_PIECES}`,
    [
      ...[toColumn(snapshotId), json, heads],
      ...[[...added.items.keys()], [...added.items.values()]],
      ...[[...added.links.keys()], links.map(({ previous }) => previous), links.map(({ item }) => item)],
      ...notification,
      ...moreValues,
    ],
    patience,
  );
  return row && { ...row, json };
}

const INSERT_SNAPSHOT = `
  snapshot as (
    insert into genkit_chat_snapshots (id, chat, json, heads, is_running, closed_as, request_id)
    select $1, key, $2, $3, $15::text is null, $15, $16 from chat
    on conflict (id) do nothing returning chat, key, revision
  )`;

/** A row without an agent was made for a first question's files. */
const INSERT_FIRST = `${LOCK_ID}, chat as (
    insert into genkit_chat_chats as old (id, owner, agent, title, name, metadata, updated_at)
    select $11, $12, $13, $14, $17, $18::text::jsonb, coalesce($19::timestamptz, clock_timestamp()) from locked
    on conflict (id) do update set
      owner = coalesce(old.owner, $12), agent = coalesce(old.agent, $13), title = coalesce(old.title, $14), expires_at = null,
      name = case when old.agent is null then excluded.name else old.name end,
      metadata = case when old.agent is null then excluded.metadata else old.metadata end,
      updated_at = case when old.agent is null then excluded.updated_at else old.updated_at end
    where not old.is_deleted returning key
  ), ${INSERT_SNAPSHOT}`;

const INSERT_NEXT = `${LOCK_ID}, chat as (
    select key from locked, genkit_chat_chats where key = $11 for no key update of genkit_chat_chats
  ), ${INSERT_SNAPSHOT}, listed as (
    update genkit_chat_chats
    set owner = coalesce($12, owner), agent = $13, title = coalesce($14, title), updated_at = clock_timestamp()
    where key = (select chat from snapshot)
  )`;

/** Lists the chat too. Gives `undefined` if the snapshot's id is taken, or if the chat with that `key` is gone. */
export function insertRow(
  query: Query,
  row: TurnRowWrite,
  chat: { key: string | undefined; id: string; owner?: string; agent?: string; title?: string; entry?: NewEntry },
  requestId: string | undefined,
): Promise<Row | undefined> {
  const { key, id, owner, agent, title, entry } = chat;
  const listing = [owner, agent, title].map((text) => (text === undefined ? null : toColumn(text)));
  const values = [key ?? toColumn(id), ...listing, row.closedAs, requestId ?? null];
  return key
    ? write(query, INSERT_NEXT, row, values)
    : write(query, INSERT_FIRST, row, [...values, ...toEntryColumns(entry)], entry && 'long');
}

/**
 * A piece that the snapshot has no longer, such as an earlier draft, is deleted if only this snapshot can use it: no
 * other has written it as well, or been created since.
 */
const DROP_PIECES = `
  newest as (
    select key from snapshot where not exists (select from genkit_chat_snapshots where chat = $11 and key > snapshot.key)
  ), dropped_items as (
    delete from genkit_chat_items where chat = $11 and hash = any($12::uuid[]) and written_by = (select key from newest)
  ), dropped_links as (
    delete from genkit_chat_links where chat = $11 and hash = any($13::uuid[]) and written_by = (select key from newest)
  )`;

const UPDATE = `
  chat as (select key from genkit_chat_chats where key = $11 for no key update),
  snapshot as (
    update genkit_chat_snapshots set json = $2, heads = $3, is_running = $15::text is null, closed_as = $15, revision = revision + 1
    where id = $1 and chat = (select key from chat) and revision = $14 returning chat, key, revision
  ), ${DROP_PIECES}`;

/** Gives `undefined` if the row is no longer as it was read. */
export function updateRow(query: Query, row: TurnRowWrite, old: Row, dropped: Pieces) {
  return write(query, UPDATE, row, [old.chat, ...listHashes(dropped), old.revision, row.closedAs]);
}

const PUT = `
  snapshot as (
    insert into genkit_chat_snapshots as old (id, chat, json, heads) values ($1, $11, $2, $3)
    on conflict (id) do update set chat = $11, json = $2, heads = $3, closed_as = null, revision = old.revision + 1
    returning chat, key, revision
  ), ${DROP_PIECES}`;

/** For a transaction that holds the locks. */
export function putRow(query: Query, row: RowWrite, chat: string, dropped: Pieces): Promise<Row | undefined> {
  return write(query, PUT, row, [chat, ...listHashes(dropped)]);
}

function listHashes({ items, links }: Pieces): string[][] {
  return [[...items.keys()], [...links.keys()]];
}

/** As a watch knows it. */
export function toRevision({ key, revision }: Row): string {
  return `${key}.${revision}`;
}
