// The chat server's routes beside the one for turns.

import { GenkitChatError } from '../genkit/errors';
import { type Post, readHeartbeat, routeUnder } from '../genkit/post';
import { readErrorText, readResult } from '../genkit/read-body';
import { fieldsOf } from '../util/json';

type Action = 'stop' | 'steer' | 'listChats' | 'renameChat' | 'deleteChat' | 'switchVersion';

/** Gives `undefined` if `url` is not a chat server's. */
async function tryAction(
  url: string,
  post: Post,
  action: Action,
  data: object,
  genkitChat?: object,
): Promise<{ result: unknown } | undefined> {
  // Genkit's own route may be mounted on every path below it. The unknown snapshot makes it refuse to run a turn.
  const response = await post(routeUnder(url, action), { data, init: { snapshotId: action }, genkitChat });
  const isOtherServer = !readHeartbeat(response) && (response.ok || [400, 404, 405].includes(response.status));
  if (isOtherServer) {
    void readErrorText(response);
    return undefined;
  }
  return { result: await readResult(response, 'Mount the handler on every path below its route.') };
}

export async function callAction(
  url: string,
  post: Post,
  action: Action,
  data: object,
  genkitChat?: object,
): Promise<unknown> {
  const reply = await tryAction(url, post, action, data, genkitChat);
  if (reply) {
    return reply.result;
  }
  throw new GenkitChatError('UNIMPLEMENTED', `${action} needs createChatServer's handler on every path below ${url}.`);
}

/** Without a `requestId` it stops whichever turn is running. */
export async function requestStop(
  url: string,
  post: Post,
  turn: { sessionId: string; requestId: string | undefined },
): Promise<'stopped' | 'not-found' | 'no-chat-server'> {
  const reply = await tryAction(url, post, 'stop', turn);
  if (!reply) {
    return 'no-chat-server';
  }
  return fieldsOf(reply.result).isFound ? 'stopped' : 'not-found';
}
