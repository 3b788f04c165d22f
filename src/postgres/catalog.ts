import type { ChatCatalog, ChatMetadata } from '../formats/chat-catalog';
import { GenkitChatError } from '../genkit/genkit-chat-error';
import { isRecord } from '../util/json';
import { type Database, fromColumn, type Query, toColumn } from './database';

/** A cursor is the last chat's time in microseconds, and its key. */
const CURSOR = /^(\d{1,16})-(\d{1,18})$/;
const FIRST_PAGE = '9000000000000000-0';

type Row = Record<'id' | 'owner' | 'title' | 'agent' | 'metadata' | 'time' | 'key', string>;

export function catalogOn(database: Database): ChatCatalog {
  return {
    readMetadata: (chatId) => selectMetadata(database.query, chatId, ''),

    changeMetadata: (chatId, change) =>
      database.transaction(async (query) => {
        const changed = change(await selectMetadata(query, chatId, 'for no key update'));
        await query('update genkit_chat_chats set metadata = $2::text::jsonb where id = $1', [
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
      const rows = await database.query<Row>(
        `select id, owner, coalesce(name, title) as title, agent, metadata::text, chat.key::text, (extract(epoch from updated_at) * 1e6)::bigint::text as time
        from genkit_chat_chats as chat
        where owner is not null and ($1::text is null or owner = $1) and metadata @> $5::text::jsonb
          and ($6::text is null or regexp_replace(coalesce(name, title), '\\\\(.)', '\\1', 'g') ~ $6)
          and (updated_at, chat.key) < (timestamptz 'epoch' + $2::bigint * interval '1 microsecond', $3::bigint)
        order by updated_at desc, chat.key desc limit $4`,
        [
          owner === undefined ? null : toColumn(owner),
          time,
          key,
          limit + 1,
          toMetadataColumn(metadata),
          search ? inAnyCase(search) : null,
        ],
      );
      const chats = rows.slice(0, limit).map((row) => ({
        id: fromColumn(row.id),
        owner: fromColumn(row.owner),
        title: fromColumn(row.title),
        agent: fromColumn(row.agent),
        updatedAt: new Date(Number(row.time) / 1000).toISOString(),
        metadata: fromMetadataColumn(row.metadata),
      }));
      const last = rows.length > limit ? rows[limit - 1] : undefined;
      return last ? { chats, nextCursor: `${last.time}-${last.key}` } : { chats };
    },
  };
}

async function selectMetadata(query: Query, chatId: string, lock: string): Promise<ChatMetadata> {
  const [row] = await query<{ metadata: string }>(
    `select metadata::text from genkit_chat_chats where id = $1 ${lock}`,
    [toColumn(chatId)],
  );
  return fromMetadataColumn(row?.metadata ?? '{}');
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

/** A pattern for the text itself. What `lower()` and `ilike` take for a letter depends on the database's locale. */
function inAnyCase(text: string): string {
  const escaped = (form: string) =>
    form.replace(/./gsu, (mark) => `\\U${(mark.codePointAt(0) ?? 0).toString(16).padStart(8, '0')}`);
  const formsOf = (mark: string) =>
    new Set([mark, mark.toLowerCase(), mark.toUpperCase(), mark.toUpperCase().toLowerCase()]);
  return [...text].map((mark) => `(?:${[...formsOf(mark)].map(escaped).join('|')})`).join('');
}
