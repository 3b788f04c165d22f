import { createHash } from 'node:crypto';
import { isString } from '../util/json';
import { type ErrorMask, publicError } from './errors';
import type { ChatAuth } from './options';

/** Who asks, and through which agent's route. */
export interface Caller {
  /** What the agent and the store get as Genkit's context. */
  context: { auth?: ChatAuth; body?: object };
  /** Unset on a server without users. */
  userId: string | undefined;
  /** Unset for what a user may do to any chat of theirs. */
  agentName: string | undefined;
}

/** Refuses a caller who is not signed in, if the server has users at all. */
export function identifyCaller(
  auth: ChatAuth | null | undefined,
  { hasUsers, errors }: { hasUsers: boolean; errors: ErrorMask },
): Caller {
  if (!hasUsers) {
    return { context: auth ? { auth } : {}, userId: undefined, agentName: undefined };
  }
  if (!auth) {
    throw publicError('UNAUTHENTICATED', 'Sign in first.');
  }
  // Without an id every user would own the same chats.
  if (!isString(auth.userId) || !auth.userId) {
    throw errors.misconfigured('authenticate must give a string as `userId`, or give null.');
  }
  return { context: { auth }, userId: auth.userId, agentName: undefined };
}

/** What a browser knows its user by. It is kept in `storage`, so it does not hold their id. */
export function tagUser({ userId }: Caller): string | undefined {
  return (
    userId &&
    createHash('sha256')
      .update(JSON.stringify(['genkit-chat-user', userId]))
      .digest('base64url')
      .slice(0, 22)
  );
}
