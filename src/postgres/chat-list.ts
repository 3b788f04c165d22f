import type { ChatListStore } from '../formats/chat-list-store';
import { GenkitChatError } from '../genkit/genkit-chat-error';
import { type Database, fromColumn, toColumn } from './database';

/** A cursor is the last chat's time in microseconds, and its key. */
const CURSOR = /^(\d{1,16})-(\d{1,18})$/;
const FIRST_PAGE = '9000000000000000-0';

export function chatListOn({ query }: Database): ChatListStore {
  return {
    async recordChat({ id, owner, agent, title }) {
      await query(
        'update genkit_chat_chats set owner = $2, agent = $3, title = $4, updated_at = clock_timestamp() where id = $1',
        [id, owner, agent, title].map(toColumn),
      );
    },

    async listChats({ owner, cursor, limit }) {
      const [, time, key] = CURSOR.exec(cursor || FIRST_PAGE) ?? [];
      if (!time) {
        throw new GenkitChatError('INVALID_ARGUMENT', 'The cursor is malformed.');
      }
      const rows = await query<{ id: string; title: string; agent: string; time: string; key: string }>(
        `select id, coalesce(name, title) as title, agent, chat.key::text, (extract(epoch from updated_at) * 1e6)::bigint::text as time
        from genkit_chat_chats as chat
        where owner = $1 and (updated_at, chat.key) < (timestamptz 'epoch' + $2::bigint * interval '1 microsecond', $3::bigint)
        order by updated_at desc, chat.key desc limit $4`,
        [toColumn(owner), time, key, limit + 1],
      );
      const chats = rows.slice(0, limit).map((row) => ({
        id: fromColumn(row.id),
        title: fromColumn(row.title),
        agent: fromColumn(row.agent),
        updatedAt: new Date(Number(row.time) / 1000).toISOString(),
      }));
      const last = rows.length > limit ? rows[limit - 1] : undefined;
      return last ? { chats, nextCursor: `${last.time}-${last.key}` } : { chats };
    },

    async renameChat(id, title) {
      await query('update genkit_chat_chats set name = $2 where id = $1', [id, title].map(toColumn));
    },

    async deleteChat(id) {
      await query('delete from genkit_chat_chats where id = $1', [toColumn(id)]);
    },
  };
}
