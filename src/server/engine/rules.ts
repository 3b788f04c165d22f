import type { ChatCatalog } from '../../formats/chat-list';
import type { FileStore } from '../../formats/files';
import type { Caller } from '../caller';
import { type ErrorMask, publicError } from '../errors';
import type { Limits } from '../limits';
import type { AccessLevel, ChatAuth, ChatInfo, ChatServerOptions, RecoveryOptions } from '../options';
import type { Header } from '../store';

/** What the app's options mean for each turn. */
export interface Rules
  extends Pick<
    ChatServerOptions,
    'allowFileUrl' | 'modelReads' | 'access' | 'needsApproval' | 'onTurnStart' | 'onTurnEnd'
  > {
  errors: ErrorMask;
  heartbeatMs: number;
  limits: Limits;
  keepsVersions: boolean;
  files?: FileStore;
  catalog: ChatCatalog | undefined;
  recovery: (RecoveryOptions & { maxAttempts: number }) | undefined;
}

const LEVELS: AccessLevel[] = ['read', 'write', 'manage'];

/** A hook's `auth` is unset on a server without users, which its type does not burden every other app with. */
export function authOf({ context }: Caller): ChatAuth {
  return context.auth as ChatAuth;
}

/** The chat as it is stored. An owner that `recordChat` has given it is only in the catalog, until its next turn. */
export async function readStoredInfo(head: Header, { catalog }: Rules): Promise<ChatInfo> {
  const { owner, metadata = {} } = (await catalog?.read(head.chatId)) ?? {};
  return { id: head.chatId, owner: head.record?.owner ?? owner, agent: head.record?.agent ?? '', metadata };
}

export async function assertAccess(
  head: Header | undefined,
  caller: Caller,
  needed: AccessLevel,
  rules: Rules,
): Promise<void> {
  const { owner, agent } = head?.record ?? {};
  const { userId, agentName } = caller;
  if (head && owner !== userId) {
    const info = await readStoredInfo(head, rules);
    const refusal = await findRefusal({ ...info, agent: agent ?? agentName ?? '' }, caller, needed, rules);
    if (refusal) {
      throw publicError('PERMISSION_DENIED', refusal);
    }
  }
  if (agent !== undefined && agentName !== undefined && agent !== agentName) {
    throw publicError('PERMISSION_DENIED', 'This chat belongs to another agent.');
  }
}

/** Why the caller may not do this with the chat, or `undefined` if they may. */
export async function findRefusal(
  chat: ChatInfo,
  caller: Caller,
  needed: AccessLevel,
  { access }: Rules,
): Promise<string | undefined> {
  if (chat.owner === caller.userId) {
    return undefined;
  }
  // An empty owner marks what is no chat, or cannot be read.
  const level = chat.owner !== '' && caller.userId && (await access?.({ auth: authOf(caller), chat }));
  const rank = level ? LEVELS.indexOf(level) : -1;
  if (rank >= LEVELS.indexOf(needed)) {
    return undefined;
  }
  if (rank >= 0) {
    return `That needs the access level "${needed}".`;
  }
  return chat.owner === undefined
    ? 'This chat has no owner. Give it one with store.recordChat, or let users in with the access option.'
    : 'This chat belongs to another user.';
}
