'use server';
import { chats } from './chats';
import { currentVisitor } from './visitor';

/** Only the owner gets past `updateChat`. The `access` option reads this key. */
export async function setShared(chatId: string, isShared: boolean): Promise<void> {
  await chats.updateChat(
    chatId,
    { metadata: { id: chatId, isShared: isShared === true || null } },
    { auth: await currentVisitor() },
  );
}
