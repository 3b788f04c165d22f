import { type FileRange, type FileStore, FOR_CHATS_OF } from '../formats/files';
import { fromColumn, type Query, toColumn } from './database';

/** How long the files of a first question wait for its turn. With the next sweep they are gone within a day. */
const KEEP_WITHOUT_TURN = '23 hours';

/** A chat's files hang on its row, so whatever deletes the chat deletes them. */
export function filesOn(query: Query, ownCatalog: object): FileStore {
  const files = createFileStore(query, null);
  // Another session store's chats never get a snapshot here, so their files must not expire.
  const forChatsOf = (catalog: unknown, given: unknown) =>
    catalog === ownCatalog && given === files ? createFileStore(query, KEEP_WITHOUT_TURN) : undefined;
  // Neither is copied into an app's wrapper, as one that encrypts, whose own methods have to see every byte.
  return Object.defineProperties(files, { [FOR_CHATS_OF]: { value: forChatsOf }, getRange: { enumerable: false } });
}

/** Deletes the files of first questions whose turn was never stored. */
export async function sweepFiles(query: Query): Promise<void> {
  await query(
    `delete from genkit_chat_chats as chat
    where expires_at < now() and not exists (select from genkit_chat_snapshots where chat = chat.key)`,
    [],
    'long',
  );
}

// Bytes travel as base64. PGlite converts a `bytea` from and to hex one byte at a time, in JavaScript.
function createFileStore(query: Query, keepWithoutTurn: string | null): FileStore {
  async function getRange(
    chatId: string,
    fileId: string,
    start: number,
    end: number | null,
  ): Promise<FileRange | undefined> {
    const [row] = await query<{ media_type: string; filename: string | null; size: number; base64: string }>(
      `select media_type, filename, octet_length(bytes) as size,
        encode(substring(bytes from $3::integer + 1 for coalesce($4::integer - $3, octet_length(bytes))), 'base64') as base64
      from genkit_chat_files where chat = (select key from genkit_chat_chats where id = $1) and id = $2`,
      [toColumn(chatId), toColumn(fileId), start, end],
      'long',
    );
    return (
      row && {
        bytes: new Uint8Array(Buffer.from(row.base64, 'base64')),
        mediaType: fromColumn(row.media_type),
        filename: row.filename === null ? undefined : fromColumn(row.filename),
        size: row.size,
      }
    );
  }

  return {
    async put(chatId, fileId, { bytes, mediaType, filename }) {
      const base64 = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength).toString('base64');
      // The files of a first question come just before its turn.
      await query(
        `with known as (select key from genkit_chat_chats where id = $1 and not is_deleted and expires_at is null for key share),
        made as (
          insert into genkit_chat_chats as old (id, expires_at) select $1, now() + $6::interval where not exists (select from known)
          on conflict (id) do update set expires_at = case when old.expires_at is not null then excluded.expires_at end
          where not old.is_deleted returning key
        )
        insert into genkit_chat_files (chat, id, media_type, filename, bytes)
        select key, $2, $3, $4, decode($5, 'base64') from (table known union all table made) as chat on conflict do nothing`,
        [
          ...[chatId, fileId, mediaType].map(toColumn),
          filename === undefined ? null : toColumn(filename),
          base64,
          keepWithoutTurn,
        ],
        'long',
      );
    },

    async get(chatId, fileId) {
      const file = await getRange(chatId, fileId, 0, null);
      return file && { bytes: file.bytes, mediaType: file.mediaType, filename: file.filename };
    },

    getRange,

    async deleteAll(chatId) {
      // A row with no snapshot was made only for files.
      await query(
        `with files as (delete from genkit_chat_files where chat = (select key from genkit_chat_chats where id = $1))
        delete from genkit_chat_chats as deleted
        where id = $1 and not is_deleted and not exists (select from genkit_chat_snapshots where chat = deleted.key)`,
        [toColumn(chatId)],
        'long',
      );
    },
  };
}
