import type { ChatListStore } from '../../formats/chat-list-store';
import { chatRecordOf } from '../../formats/chat-record';
import { asOneLine, titleOf } from '../../formats/chat-title';
import type { ChatList, ListChatsOptions } from '../../formats/chat-wire';
import { fieldsOf } from '../../util/json';
import { badRequest, publicError } from './errors';
import type { Caller, Services } from './services';
import type { ChatSnapshot } from './store/snapshots';
import type { StoredChat } from './store/stored-chat';
import { stopTurn } from './turn/stop-turn';

const DEFAULT_PAGE_SIZE = 50;
const MAX_PAGE_SIZE = 200;
const MAX_TITLE_LENGTH = 200;

export function isChatListStore(store: object): store is ChatListStore {
  return ['recordChat', 'listChats', 'renameChat', 'deleteChat'].every(
    (method) => typeof Reflect.get(store, method) === 'function',
  );
}

export function listStoreOf({ list }: Services): ChatListStore {
  if (!list) {
    throw publicError(
      'UNIMPLEMENTED',
      'The store keeps no chat list and no versions. Use postgresStore, or implement ChatListStore.',
    );
  }
  return list;
}

/** Without users, a list would show everyone's chats. */
function ownerOf({ owner }: Caller): string {
  if (owner === undefined) {
    throw publicError('FAILED_PRECONDITION', "The chat list needs createChatServer's authenticate option.");
  }
  return owner;
}

export async function recordInList({ services, sessionId }: StoredChat, { state }: ChatSnapshot): Promise<void> {
  const { owner, agent } = chatRecordOf(state) ?? {};
  if (owner === undefined || agent === undefined) {
    return;
  }
  await services.list?.recordChat({ id: sessionId, owner, agent, title: titleOf(state?.messages ?? []) });
}

export async function listChats(
  services: Services,
  caller: Caller,
  { cursor, limit = DEFAULT_PAGE_SIZE }: ListChatsOptions,
): Promise<ChatList> {
  const owner = ownerOf(caller);
  if (!Number.isInteger(limit) || limit < 1) {
    throw badRequest('limit must be a whole number, 1 or more.');
  }
  return listStoreOf(services)
    .listChats({ owner, cursor, limit: Math.min(limit, MAX_PAGE_SIZE) })
    .catch((error: unknown) => {
      throw cursor && fieldsOf(error).status === 'INVALID_ARGUMENT'
        ? badRequest('cursor is not one that listChats gave.')
        : error;
    });
}

export async function renameChat(chat: StoredChat, givenTitle: string): Promise<void> {
  ownerOf(chat.caller);
  const list = listStoreOf(chat.services);
  const latest = await chat.latest();
  // A character takes at most two code units.
  const title = asOneLine(givenTitle.trim().slice(0, 2 * MAX_TITLE_LENGTH + 1));
  const isTooLong = givenTitle.trim().length > 2 * MAX_TITLE_LENGTH || [...title].length > MAX_TITLE_LENGTH;
  if (!title || isTooLong) {
    throw badRequest(`A title must have 1 to ${MAX_TITLE_LENGTH} characters.`);
  }
  if (!latest) {
    throw publicError('NOT_FOUND', 'There is no such chat.');
  }
  await list.renameChat(chat.sessionId, title);
}

export async function deleteChat(chat: StoredChat): Promise<void> {
  ownerOf(chat.caller);
  const list = listStoreOf(chat.services);
  // Only a chat that was seen to be the caller's is deleted.
  if (!(await chat.latest())) {
    return;
  }
  await stopTurn(chat, undefined);
  await list.deleteChat(chat.sessionId);
}
