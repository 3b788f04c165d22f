import {
  asOneLine,
  type ChatListStore,
  type FindChatsOptions,
  type FoundChats,
  mergeMetadata,
  withoutOwners,
} from '../formats/chat-list';
import type { ChatList, ListChatsOptions } from '../formats/chat-wire';
import { fieldsOf, isRecord, isString } from '../util/json';
import type { Caller } from './caller';
import { noCatalog } from './engine/admission';
import type { Engine } from './engine/engine';
import type { Rules } from './engine/rules';
import type { Chat } from './engine/stored-chat';
import { badRequest, noSuchChat, publicError, unlessDeleted } from './errors';

const DEFAULT_PAGE_SIZE = 50;
const MAX_PAGE_SIZE = 200;
const MAX_TITLE_LENGTH = 200;

/** Lists, finds, renames, updates and deletes users' chats. */
export class UserChats {
  constructor(
    private readonly store: ChatListStore | undefined,
    private readonly engine: Engine,
    private readonly rules: Pick<Rules, 'files' | 'catalog'>,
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

  async page(caller: Caller, { cursor, limit, metadata, search }: ListChatsOptions): Promise<ChatList> {
    const owner = requireUser(caller);
    if (metadata === undefined && search === undefined) {
      return this.assertIsKept()
        .listChats({ owner, cursor, limit: checkPageSize(limit) })
        .catch(blamingCursor(cursor));
    }
    return withoutOwners(await this.find({ owner, cursor, limit, metadata, search }));
  }

  async find(options: FindChatsOptions): Promise<FoundChats> {
    const { owner, cursor, limit, metadata, search } = options;
    const { catalog } = this.rules;
    if (!catalog) {
      throw noCatalog();
    }
    if (search !== undefined && (!isString(search) || search.length > 2 * MAX_TITLE_LENGTH)) {
      throw badRequest(`search must be a text of ${MAX_TITLE_LENGTH} characters at most.`);
    }
    // A key that was meant to narrow the list must not widen it by being left out.
    if ('owner' in options && !isString(owner)) {
      throw badRequest("owner must be a user's id. Leave it out to find the chats of all users.");
    }
    if (metadata !== undefined && (!isRecord(metadata) || Object.values(metadata).includes(undefined))) {
      throw badRequest('metadata must be an object whose keys all have values.');
    }
    const filter = { owner, cursor, metadata, search: search && asOneLine(search), limit: checkPageSize(limit) };
    return catalog.find(filter).catch(blamingCursor(cursor));
  }

  async update(chatId: string, metadata: unknown, caller: Caller): Promise<void> {
    const chat = this.engine.chat(chatId, caller, 'manage');
    const latest = await chat.peek();
    const { catalog } = this.rules;
    if (!catalog) {
      throw noCatalog();
    }
    if (!isRecord(metadata)) {
      throw badRequest('metadata must be an object.');
    }
    if (!latest) {
      throw noSuchChat();
    }
    await catalog.changeMetadata(chatId, (current) => mergeMetadata(current, metadata));
    await chat.noteChange();
  }

  async rename(chatId: string, givenTitle: string, caller: Caller): Promise<void> {
    const chat = this.openChat(chatId, caller);
    const store = this.assertIsKept();
    const latest = await chat.peek();
    const title = checkTitle(givenTitle);
    if (!latest) {
      throw noSuchChat();
    }
    await store.renameChat(chatId, title);
    await chat.noteChange();
  }

  async delete(chatId: string, caller: Caller): Promise<void> {
    const chat = this.openChat(chatId, caller);
    const store = this.assertIsKept();
    // Only a chat that was seen to be the caller's is deleted.
    const latest = await chat.peek().catch(unlessDeleted);
    if (latest) {
      // The files go first, since nothing could find them if their chat were gone.
      await this.rules.files?.deleteAll(chatId);
      // A turn that was stopped first would let its page send the next message.
      await store.deleteChat(chatId);
      await this.engine.stopAfterDelete(latest);
    }
  }

  /** A list holds the chats of all agents, so any agent's route may rename or delete them. */
  private openChat(chatId: string, caller: Caller): Chat {
    requireUser(caller);
    return this.engine.chat(chatId, { ...caller, agentName: undefined }, 'manage');
  }
}

/** Gives the title as one line. */
export function checkTitle(given: string): string {
  // A character takes at most two code units.
  const title = asOneLine(given.trim().slice(0, 2 * MAX_TITLE_LENGTH + 1));
  if (!title || given.trim().length > 2 * MAX_TITLE_LENGTH || [...title].length > MAX_TITLE_LENGTH) {
    throw badRequest(`A title must have 1 to ${MAX_TITLE_LENGTH} characters.`);
  }
  return title;
}

/** Without users, a list would show everyone's chats. */
function requireUser({ userId }: Caller): string {
  if (userId === undefined) {
    throw publicError('FAILED_PRECONDITION', "The chat list needs createChatServer's authenticate option.");
  }
  return userId;
}

function checkPageSize(limit = DEFAULT_PAGE_SIZE): number {
  if (!Number.isInteger(limit) || limit < 1) {
    throw badRequest('limit must be a whole number, 1 or more.');
  }
  return Math.min(limit, MAX_PAGE_SIZE);
}

function blamingCursor(cursor: string | undefined): (error: unknown) => never {
  return (error) => {
    throw cursor && fieldsOf(error).status === 'INVALID_ARGUMENT'
      ? badRequest('cursor is not one that listChats gave.')
      : error;
  };
}
