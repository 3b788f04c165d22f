// What the app's hooks are given.
import type { UIMessage } from 'ai';
import type { Usage } from '../../formats/answer-summary';
import type { ChatMetadata } from '../../formats/chat-catalog';

/** Who is signed in. It is the agent's `context.auth`, with any further fields. */
export interface ChatAuth {
  userId: string;
}

/** `read`: load, follow and fetch files. `write`: also send, stop and switch versions. `manage`: also rename, update and delete. */
export type AccessLevel = 'read' | 'write' | 'manage';

/** A chat, as a hook sees it. */
export interface ChatInfo {
  id: string;
  /** The user who began it. Unset on a server without `authenticate`. */
  owner: string | undefined;
  /** The name of its agent. */
  agent: string;
  /** Empty on any store but `postgresStore`. */
  metadata: ChatMetadata;
}

/** How a turn answers one open call. Any restart is an `approve`. */
export interface CallDecision {
  toolName: string;
  input: unknown;
  kind: 'approve' | 'deny' | 'output' | 'skip';
}

/** What `onTurnStart` gets. */
export interface TurnStart<Auth extends ChatAuth = ChatAuth> {
  chat: ChatInfo;
  auth: Auth;
  /** Every question that the turn would store. Empty if it only answers calls, or goes on. */
  messages: UIMessage[];
  /** The open calls, in order. */
  answers: CallDecision[];
}

/** What `onTurnEnd` gets. */
export interface TurnEnd<Auth extends ChatAuth = ChatAuth> {
  chat: ChatInfo;
  /** The sender's. If the turn's instance died, it is what `recovery.authOf` gives, or else only `{ userId }`. */
  auth: Auth;
  outcome: 'finished' | 'interrupted' | 'stopped' | 'failed';
  /** The tokens of this turn alone. An answer with approvals takes several turns. */
  usage: Usage & { totalTokens: number };
  /** The whole answer so far. It has not passed `clientTransform`. */
  answer: UIMessage;
}
