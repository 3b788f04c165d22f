import type { ChatListStore } from '../../formats/chat-list-store';
import { asOneLine } from '../../formats/chat-title';
import type { ChatList, ListChatsOptions } from '../../formats/chat-wire';
import type { FileStore } from '../../formats/file-store';
import { fieldsOf } from '../../util/json';
import type { Caller } from './caller';
import type { Chat } from './engine/chat';
import type { Engine } from './engine/engine';
import { badRequest, publicError } from './errors';

const DEFAULT_PAGE_SIZE = 50;
const MAX_PAGE_SIZE = 200;
const MAX_TITLE_LENGTH = 200;

/** Lists, renames and deletes users' chats. */
export class UserChats {
  constructor(
    private readonly store: ChatListStore | undefined,
    private readonly engine: Engine,
    private readonly files: FileStore | undefined,
  ) {}

  assertIsKept(): ChatListStore {
    if (!this.store) {
      throw publicError(
        'UNIMPLEMENTED',
        'The store keeps no chat list and no versions. Use postgresStore, or implement ChatListStore.',
      );
    }
    return this.store;
  }

  async page(caller: Caller, { cursor, limit = DEFAULT_PAGE_SIZE }: ListChatsOptions): Promise<ChatList> {
    const owner = userOf(caller);
    if (!Number.isInteger(limit) || limit < 1) {
      throw badRequest('limit must be a whole number, 1 or more.');
    }
    return this.assertIsKept()
      .listChats({ owner, cursor, limit: Math.min(limit, MAX_PAGE_SIZE) })
      .catch((error: unknown) => {
        throw cursor && fieldsOf(error).status === 'INVALID_ARGUMENT'
          ? badRequest('cursor is not one that listChats gave.')
          : error;
      });
  }

  async rename(chatId: string, givenTitle: string, caller: Caller): Promise<void> {
    const chat = this.chatOf(chatId, caller);
    const store = this.assertIsKept();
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
    await store.renameChat(chatId, title);
  }

  async delete(chatId: string, caller: Caller): Promise<void> {
    const chat = this.chatOf(chatId, caller);
    const store = this.assertIsKept();
    // Only a chat that was seen to be the caller's is deleted.
    const latest = await chat.latest();
    if (latest) {
      // The files go first, since nothing could find them if their chat were gone.
      await this.files?.deleteAll(chatId);
      // A turn that was stopped first would let its page send the next message.
      await store.deleteChat(chatId);
      await this.engine.stopAfterDelete(latest);
    }
  }

  /** A list holds the chats of all agents, so any agent's route may rename or delete them. */
  private chatOf(chatId: string, caller: Caller): Chat {
    userOf(caller);
    return this.engine.chat(chatId, { ...caller, agentName: undefined });
  }
}

/** Without users, a list would show everyone's chats. */
function userOf({ userId }: Caller): string {
  if (userId === undefined) {
    throw publicError('FAILED_PRECONDITION', "The chat list needs createChatServer's authenticate option.");
  }
  return userId;
}
