import type { FileStore } from '../formats/files';
import { fromColumn, type Query, toColumn } from './database';

/** A chat's files hang on its row, so whatever deletes the chat deletes them. */
export function filesOn(query: Query): FileStore {
  return {
    async put(chatId, fileId, { bytes, mediaType, filename }) {
      // The files of a first question come just before its turn.
      await query(
        `with known as (select key from genkit_chat_chats where id = $1 and not is_deleted for key share),
        made as (
          insert into genkit_chat_chats as old (id) select $1 where not exists (select from known)
          on conflict (id) do update set name = old.name where not old.is_deleted returning key
        )
        insert into genkit_chat_files (chat, id, media_type, filename, bytes)
        select key, $2, $3, $4, $5 from (table known union all table made) as chat on conflict do nothing`,
        [...[chatId, fileId, mediaType].map(toColumn), filename === undefined ? null : toColumn(filename), bytes],
        'long',
      );
    },

    async get(chatId, fileId) {
      const [row] = await query<{ media_type: string; filename: string | null; bytes: Uint8Array }>(
        `select media_type, filename, bytes from genkit_chat_files
        where chat = (select key from genkit_chat_chats where id = $1) and id = $2`,
        [chatId, fileId].map(toColumn),
        'long',
      );
      return (
        row && {
          bytes: row.bytes,
          mediaType: fromColumn(row.media_type),
          filename: row.filename === null ? undefined : fromColumn(row.filename),
        }
      );
    },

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
