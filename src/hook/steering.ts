// A steering message waits in the queue. The server is only told that it does, and ends the turn ahead after a step.

import { callAction } from '../client/chat-actions';
import { sessionIdOf } from '../client/config';
import type { Entry, Steer } from '../formats/outbox';
import { toChatError } from '../genkit/errors';
import { createPost } from '../genkit/post';
import { fieldsOf } from '../util/json';
import { sleep } from '../util/waiting';
import { fetchWithDeadline } from './deadline';
import { queueIn, without } from './outbox';
import { type Context, isOnChatServer, type State } from './state';
import { isFinal } from './sync';

/** How long a turn that the server has yet to store gets before the next try. */
const TRY_AGAIN_MS = 500;

/** The request of the turn that the queue waits for. */
function findTurnAhead({ phase, running }: State): string | undefined {
  if (phase.kind !== 'request') {
    return running?.requestId;
  }
  return phase.link === 'open' || phase.link === 'reconnecting' ? phase.requestId : undefined;
}

/** What the server has yet to be told: that a message steers the turn ahead, or that it was taken back. */
export function findUntoldSteer(state: State): { steer: Steer; isWanted: boolean } | undefined {
  const ahead = findTurnAhead(state);
  const steering = isOnChatServer(state) ? queueIn(state.outbox).filter(({ steers }) => steers) : [];
  const noted = state.outbox.filter((entry) => entry.kind === 'steer');
  const untold = steering.find(({ requestId }) =>
    noted.every((steer) => !(steer.requestId === requestId && steer.ahead === ahead && steer.isTold)),
  );
  if (untold && ahead) {
    return { steer: { kind: 'steer', requestId: untold.requestId, at: Date.now(), ahead }, isWanted: true };
  }
  const takenBack = noted.find(
    (steer) => !state.outbox.some((entry) => entry.kind === 'ask' && entry.requestId === steer.requestId),
  );
  return takenBack && { steer: takenBack, isWanted: false };
}

/** Never rejects. If the server refuses, the message only waits, and its own request tells the user why. */
export async function tellOfSteering(context: Context, signal: AbortSignal): Promise<void> {
  const { config, chat } = context;
  const untold = findUntoldSteer(context.state);
  if (!untold) {
    return;
  }
  const { steer, isWanted } = untold;
  const isEarlier = (entry: Entry) => entry.kind === 'steer' && entry.requestId === steer.requestId;
  const note = (noted: Steer[]) =>
    context.update((state) => ({ ...state, outbox: [...without(state.outbox, isEarlier), ...noted] }));
  // First, since a request whose reply is lost has to be taken back too.
  note([steer]);
  const post = createPost({ ...config, fetch: fetchWithDeadline(context, { signal }) });
  const data = { sessionId: sessionIdOf(config, chat.id), requestId: steer.ahead, by: steer.requestId, isWanted };
  const isDone = await callAction(config.url, post, 'steer', data).then(
    (result) => !isWanted || fieldsOf(result).isFound === true,
    (error: unknown) => isFinal(toChatError(error)),
  );
  if (isDone && !signal.aborted) {
    note(isWanted ? [{ ...steer, isTold: true }] : []);
  } else {
    await sleep(TRY_AGAIN_MS, signal);
  }
}
