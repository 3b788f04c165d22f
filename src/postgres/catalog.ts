import type { SessionSnapshot } from 'genkit/beta';
import {
  type ChatCatalog,
  type ChatListStore,
  type ChatMetadata,
  deriveTitle,
  type NewEntry,
  withoutOwners,
} from '../formats/chat-list';
import { readChatRecord } from '../formats/chat-record';
import type { ChatStatus } from '../formats/chat-wire';
import { GenkitChatError } from '../genkit/errors';
import { toChatStatus, toHeader } from '../server/store';
import { isRecord } from '../util/json';
import type { Changes } from './changes';
import { type Database, fromColumn, type Query, toColumn } from './database';
import { splitRow, toState } from './pieces';

/** A cursor is the last chat's time in microseconds, and its key. */
const CURSOR = /^(\d{1,16})-(\d{1,18})$/;
const FIRST_PAGE = '9000000000000000-0';

/** Accents, and the vowel marks of Hebrew and Arabic. */
const ACCENT = '[\\u0300-\\u036f\\u0591-\\u05c7\\u064b-\\u065f\\u0670]';
/** Unicode does not take these letters apart into a plain one and an accent. */
const [VARIANTS, PLAIN] = ['øØłŁđĐħĦıς', 'oOlLdDhHiσ'];
const TIME = '(extract(epoch from updated_at) * 1e6)::bigint::text';

interface FoundRow extends Record<'id' | 'owner' | 'title' | 'agent' | 'metadata' | 'time' | 'key', string> {
  /** Of its latest snapshot. It has one of these two. */
  closed_as: ChatStatus | null;
  json: string | null;
  now: number;
}

export function catalogOn(database: Database): ChatCatalog {
  return {
    read: (chatId) => readEntry(database.query, chatId, ''),

    async writeEntry(chatId, entry) {
      await database.query(
        `update genkit_chat_chats set name = $2, metadata = $3::text::jsonb, updated_at = coalesce($4::timestamptz, updated_at)
        where id = $1 and not is_deleted`,
        [toColumn(chatId), ...toEntryColumns(entry)],
      );
    },

    async forgetDelete(chatId) {
      await database.query('delete from genkit_chat_chats where id = $1 and is_deleted', [toColumn(chatId)]);
    },

    changeMetadata: (chatId, change) =>
      database.transaction(async (query) => {
        const changed = change((await readEntry(query, chatId, 'for no key update'))?.metadata ?? {});
        await query('update genkit_chat_chats set metadata = $2::text::jsonb where id = $1 and not is_deleted', [
          toColumn(chatId),
          toMetadataColumn(changed),
        ]);
      }),

    async find({ owner, metadata = {}, search, cursor, limit }) {
      const [, time, key] = CURSOR.exec(cursor || FIRST_PAGE) ?? [];
      if (!time) {
        throw new GenkitChatError('INVALID_ARGUMENT', 'The cursor is malformed.');
      }
      // A title is stored with a backslash before each quote and each backslash.
      const rows = await database.query<FoundRow>(
        `select id, owner, title, agent, metadata::text, chat.key::text, ${TIME} as time, closed_as, json,
          extract(epoch from clock_timestamp())::float8 * 1000 as now
        from (
          select id, owner, coalesce(name, title) as title, agent, metadata, key, updated_at from genkit_chat_chats
          where owner is not null and ($1::text is null or owner = $1) and metadata @> $5::text::jsonb
            and ($6::text[] is null or translate(normalize(regexp_replace(
              normalize(regexp_replace(coalesce(name, title), '\\\\(.)', '\\1', 'g'), nfd), '${ACCENT}', '', 'g'
            ), nfc), '${VARIANTS}', '${PLAIN}') ~ all($6))
            and (updated_at, key) < (timestamptz 'epoch' + $2::bigint * interval '1 microsecond', $3::bigint)
          order by updated_at desc, key desc limit $4
        ) as chat left join lateral (
          select closed_as, case when closed_as is null then json end as json
          from genkit_chat_snapshots where chat = chat.key order by key desc limit 1
        ) as latest on true
        order by updated_at desc, chat.key desc`,
        [
          owner === undefined ? null : toColumn(owner),
          time,
          key,
          limit + 1,
          toMetadataColumn(metadata),
          search ? withoutAccents(search).split(' ').map(inAnyCase) : null,
        ],
      );
      const chats = rows.slice(0, limit).map((row) => ({
        id: fromColumn(row.id),
        owner: fromColumn(row.owner),
        title: fromColumn(row.title),
        agent: fromColumn(row.agent),
        updatedAt: toIsoTime(row.time),
        status: row.closed_as ?? readStatus(row),
        metadata: fromMetadataColumn(row.metadata),
      }));
      const last = rows.length > limit ? rows[limit - 1] : undefined;
      return last ? { chats, nextCursor: `${last.time}-${last.key}` } : { chats };
    },
  };
}

async function readEntry(query: Query, chatId: string, lock: string) {
  const [row] = await query<
    Record<'owner' | 'title' | 'time', string | null> & { metadata: string; is_deleted: boolean }
  >(
    `select owner, coalesce(name, title) as title, case when not is_deleted then ${TIME} end as time, metadata::text, is_deleted
    from genkit_chat_chats where id = $1 ${lock}`,
    [toColumn(chatId)],
  );
  return (
    row && {
      owner: row.owner === null ? undefined : fromColumn(row.owner),
      title: row.title === null ? undefined : fromColumn(row.title),
      updatedAt: row.time === null ? undefined : toIsoTime(row.time),
      metadata: fromMetadataColumn(row.metadata),
      isDeleted: row.is_deleted,
    }
  );
}

function toIsoTime(microseconds: string): string {
  return new Date(Number(microseconds) / 1000).toISOString();
}

function readStatus({ json, now }: FoundRow): ChatStatus {
  const { snapshot, fields = [] } = splitRow(json ?? '{}');
  return toChatStatus({ ...toHeader({ ...snapshot, state: toState(fields, []) }), length: 0, readAt: now });
}

/** The `name`, the `metadata` and the `updated_at` of a chat's row. */
export function toEntryColumns({ title, metadata = {}, updatedAt }: Partial<NewEntry> = {}): (string | null)[] {
  return [title === undefined ? null : toColumn(title), toMetadataColumn(metadata), updatedAt ?? null];
}

/** Each value is stored as its JSON text with sorted keys, since `jsonb` refuses NUL, and its `@>` is looser than equality. */
function toMetadataColumn(metadata: ChatMetadata): string {
  const sorted = (_: string, value: unknown) =>
    isRecord(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
  return JSON.stringify(
    Object.fromEntries(Object.entries(metadata).map(([key, value]) => [toColumn(key), JSON.stringify(value, sorted)])),
  );
}

function fromMetadataColumn(column: string): ChatMetadata {
  return Object.fromEntries(
    Object.entries<string>(JSON.parse(column)).map(([key, json]) => [fromColumn(key), JSON.parse(json)]),
  );
}

/** As the statement does with a title. */
function withoutAccents(text: string): string {
  const unmarked = text.normalize('NFD').replace(new RegExp(ACCENT, 'g'), '').normalize('NFC');
  return [...unmarked].map((letter) => PLAIN[VARIANTS.indexOf(letter)] ?? letter).join('');
}

/** A pattern for the text itself. What `lower()` and `ilike` take for a letter depends on the database's locale. */
function inAnyCase(text: string): string {
  const escaped = (form: string) =>
    form.replace(/./gsu, (mark) => `\\U${(mark.codePointAt(0) ?? 0).toString(16).padStart(8, '0')}`);
  const formsOf = (mark: string) =>
    new Set([mark, mark.toLowerCase(), mark.toUpperCase(), mark.toUpperCase().toLowerCase()]);
  return [...text].map((mark) => `(?:${[...formsOf(mark)].map(escaped).join('|')})`).join('');
}

/**
 * Lists a chat in the transaction that stores a turn of it, so that no crash leaves a chat out of its owner's list.
 * A turn that has ended already was copied from another store, and keeps its time.
 */
export async function listWithTurn(query: Query, chat: string, { state, status, createdAt }: SessionSnapshot) {
  // A chat that `agent.run()` began has no agent until its next turn.
  const { owner, agent = '' } = readChatRecord(state) ?? {};
  if (!owner) {
    return;
  }
  const copiedTime = status === 'pending' ? null : Date.parse(createdAt) || null;
  await query(
    `update genkit_chat_chats set owner = $2, agent = $3, title = $4,
      updated_at = least(to_timestamp($5::float8 / 1000), clock_timestamp())
    where key = $1`,
    [chat, ...[owner, agent, deriveTitle(state?.messages ?? [])].map(toColumn), copiedTime],
  );
}

export function chatListOn({ query }: Database, changes: Changes, catalog: ChatCatalog): ChatListStore {
  return {
    async recordChat({ id, owner, agent, title }) {
      // A chat keeps the first owner that it gets.
      await query(
        `update genkit_chat_chats set owner = $2, agent = $3, title = $4, updated_at = clock_timestamp()
        where id = $1 and coalesce(owner, $2) = $2 and not is_deleted`,
        [id, owner, agent, title].map(toColumn),
      );
    },

    async listChats(page) {
      return withoutOwners(await catalog.find(page));
    },

    async renameChat(id, title) {
      await query('update genkit_chat_chats set name = $2 where id = $1 and not is_deleted', [id, title].map(toColumn));
    },

    async deleteChat(id) {
      // A row with only the id takes the chat's place. A write that waits for this one then finds that row, and not none.
      const [latest] = await query<{ id: string | null }>(
        `with gone as (
          delete from genkit_chat_chats as deleted where id = $1 and not is_deleted
          returning (select id from genkit_chat_snapshots where chat = deleted.key order by key desc limit 1) as id
        ), remembered as (
          insert into genkit_chat_chats (id, is_deleted, updated_at) select $1, true, 'infinity' from gone where id is not null
        )
        table gone`,
        [toColumn(id)],
        'long',
      );
      // A turn that was waiting may have begun since the server stopped the one before it.
      if (latest?.id) {
        await changes.publish(fromColumn(latest.id));
      }
    },
  };
}
