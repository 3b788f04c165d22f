import type { SessionSnapshot } from 'genkit/beta';
import { type ChatCatalog, withoutOwners } from '../formats/chat-catalog';
import type { ChatListStore } from '../formats/chat-list-store';
import { readChatRecord } from '../formats/chat-record';
import { deriveTitle } from '../formats/chat-title';
import type { Changes } from './changes';
import { type Database, fromColumn, type Query, toColumn } from './database';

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
      // By now the chat may have been deleted, and its id taken by another user.
      await query(
        `update genkit_chat_chats set owner = $2, agent = $3, title = $4, updated_at = clock_timestamp()
        where id = $1 and coalesce(owner, $2) = $2`,
        [id, owner, agent, title].map(toColumn),
      );
    },

    async listChats(page) {
      return withoutOwners(await catalog.find(page));
    },

    async renameChat(id, title) {
      await query('update genkit_chat_chats set name = $2 where id = $1', [id, title].map(toColumn));
    },

    async deleteChat(id) {
      const [latest] = await query<{ id: string | null }>(
        `delete from genkit_chat_chats as deleted where id = $1
        returning (select id from genkit_chat_snapshots where chat = deleted.key order by key desc limit 1) as id`,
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
