import type { ChatCatalog } from '../../formats/chat-list';
import type { FileStore } from '../../formats/files';
import type { Caller } from '../caller';
import { type ErrorMask, publicError } from '../errors';
import type { AccessLevel, ChatAuth, ChatInfo, ChatServerOptions, RecoveryOptions } from '../options';
import type { Header } from '../store';

/** What the app's options mean for each turn. */
export interface Rules extends Pick<ChatServerOptions, 'allowFileUrl' | 'access' | 'onTurnStart' | 'onTurnEnd'> {
  errors: ErrorMask;
  heartbeatMs: number;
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

/** A chat that has no owner yet will be the caller's. */
export async function readChatInfo(
  chatId: string,
  head: Header | undefined,
  caller: Caller,
  { catalog }: Rules,
): Promise<ChatInfo> {
  const { owner = caller.userId, agent = caller.agentName ?? '' } = head?.record ?? {};
  return { id: chatId, owner, agent, metadata: (head && (await catalog?.readMetadata(chatId))) ?? {} };
}

export async function assertAccess(
  head: Header | undefined,
  caller: Caller,
  needed: AccessLevel,
  rules: Rules,
): Promise<void> {
  const { owner, agent } = head?.record ?? {};
  const { userId, agentName } = caller;
  if (head && owner !== undefined && owner !== userId) {
    // An empty owner marks what is no chat, or cannot be read.
    const level =
      owner &&
      userId &&
      (await rules.access?.({ auth: authOf(caller), chat: await readChatInfo(head.chatId, head, caller, rules) }));
    const rank = level ? LEVELS.indexOf(level) : -1;
    if (rank < LEVELS.indexOf(needed)) {
      const text = rank < 0 ? 'This chat belongs to another user.' : `That needs the access level "${needed}".`;
      throw publicError('PERMISSION_DENIED', text);
    }
  }
  if (agent !== undefined && agentName !== undefined && agent !== agentName) {
    throw publicError('PERMISSION_DENIED', 'This chat belongs to another agent.');
  }
}
