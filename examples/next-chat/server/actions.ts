'use server';
import { agent } from './agent';
import { chats } from './chats';
import { currentVisitor } from './visitor';

/** Only the owner gets past `updateChat`. The `access` option reads this key. */
export async function setShared(chatId: string, isShared: boolean): Promise<void> {
  await chats.updateChat(
    chatId,
    { metadata: { isShared: isShared === true || null } },
    { auth: await currentVisitor() },
  );
}

/** Copies a chat up to one of its answers, and gives the copy's id. */
export async function forkChat(chatId: string, answerId: string): Promise<string> {
  const options = { agent, auth: await currentVisitor() };
  const { messages, info } = await chats.loadChat(chatId, options);
  const end = messages.findIndex(({ id }) => id === answerId) + 1;
  // An open transfer could be approved in both chats.
  if (end === 0 || (end === messages.length && (info?.status === 'waiting' || info?.status === 'running'))) {
    throw new Error('Only a finished answer can be forked.');
  }
  const id = crypto.randomUUID();
  await chats.createChat(
    id,
    { messages: messages.slice(0, end), title: `Fork of ${info?.title}`.slice(0, 200) },
    options,
  );
  return id;
}
