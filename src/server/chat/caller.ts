import { isString } from '../../util/json';
import { publicError } from './errors';
import type { ChatAuth } from './options';
import type { Caller, Services } from './services';

/** Refuses a caller who is not signed in, if the server has users at all. */
export function callerOf(services: Services, auth: ChatAuth | null | undefined, agentName: string | undefined): Caller {
  if (!services.hasAuthentication) {
    return { context: auth ? { auth } : {}, owner: undefined, agentName };
  }
  if (!auth) {
    throw publicError('UNAUTHENTICATED', 'Sign in first.');
  }
  // Without an id every user would own the same chats.
  if (!isString(auth.userId) || !auth.userId) {
    throw services.errors.misconfigured('authenticate must give a string as `userId`, or give null.');
  }
  return { context: { auth }, owner: auth.userId, agentName };
}
