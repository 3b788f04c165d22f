import type { ChatCatalog } from '../../formats/chat-list';
import type { AccessLevel } from '../../formats/chat-wire';
import type { FileStore } from '../../formats/files';
import type { Caller } from '../caller';
import { type ErrorMask, publicError } from '../errors';
import type { Limits } from '../limits';
import type { ChatAuth, ChatInfo, ChatServerOptions, RecoveryOptions } from '../options';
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

/** Gives what the caller may do. A chat that does not exist yet will be theirs. */
export async function assertAccess(
  head: Header | undefined,
  caller: Caller,
  needed: AccessLevel,
  rules: Rules,
): Promise<AccessLevel | 'owner'> {
  const { owner, agent } = head?.record ?? {};
  const { userId, agentName } = caller;
  const stored = head && owner !== userId ? await readStoredInfo(head, rules) : undefined;
  const level = stored ? await findLevel({ ...stored, agent: agent ?? agentName ?? '' }, caller, rules) : 'owner';
  if (!level) {
    throw publicError(
      'PERMISSION_DENIED',
      stored?.owner === undefined
        ? 'This chat has no owner. Give it one with store.recordChat, or let users in with the access option.'
        : 'This chat belongs to another user.',
    );
  }
  if (!allows(level, needed)) {
    throw publicError('PERMISSION_DENIED', `That needs the access level "${needed}".`);
  }
  if (agent !== undefined && agentName !== undefined && agent !== agentName) {
    throw publicError('PERMISSION_DENIED', 'This chat belongs to another agent.');
  }
  return level;
}

export async function findLevel(
  chat: ChatInfo,
  caller: Caller,
  { access }: Rules,
): Promise<AccessLevel | 'owner' | undefined> {
  if (chat.owner === caller.userId) {
    return 'owner';
  }
  // An empty owner marks what is no chat, or cannot be read.
  const level = chat.owner !== '' && caller.userId && (await access?.({ auth: authOf(caller), chat }));
  return LEVELS.find((each) => each === level);
}

export function allows(level: AccessLevel | 'owner' | undefined, needed: AccessLevel): boolean {
  return level === 'owner' || (level !== undefined && LEVELS.indexOf(level) >= LEVELS.indexOf(needed));
}
