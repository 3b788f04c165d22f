// A steering message asks the turn ahead of it to end after its current step. The message itself is an ordinary turn.

import type { Head } from '../store';
import { isRunning, turnOf, withTurn } from './heads';
import { watchLatest } from './revisions';
import type { Chat } from './stored-chat';

/** A page that has been closed takes nothing back, so the list must not grow without end. */
const MAX_STEERING = 20;

interface Steering {
  /** The request of the message that waits. */
  by: string;
  /** False once that message has been taken back. */
  isWanted: boolean;
}

async function steer(chat: Chat, running: Head, { by, isWanted }: Steering): Promise<void> {
  const after = await chat.update(running, (current) => {
    const { requestId, steeredBy = [] } = turnOf(current) ?? {};
    const others = steeredBy.filter((each) => each !== by);
    return requestId === by || steeredBy.includes(by) === isWanted
      ? undefined
      : withTurn(current, { steeredBy: isWanted ? [...others, by].slice(-MAX_STEERING) : others });
  });
  // Another instance has just taken it over.
  if (after && isRunning(after) && turnOf(after)?.token !== turnOf(running)?.token) {
    await steer(chat, after, { by, isWanted });
  }
}

/**
 * For a page, whose message waits in its own queue behind the turn of `requestId`. Gives false while that turn is not
 * stored, since it may be waiting for the one that runs.
 */
export async function steerForPage(chat: Chat, requestId: string, steering: Steering): Promise<boolean> {
  const latest = await chat.latest();
  const named = await chat.findTurn(requestId, latest);
  const ahead = named && steering.isWanted ? named : latest;
  if (ahead && isRunning(ahead)) {
    await steer(chat, ahead, steering);
  }
  return named !== undefined;
}

/** For a message that waits on the server: steers each turn that runs, until `signal` aborts. */
export async function steerWhileWaiting(
  chat: Chat,
  by: string,
  heartbeatMs: number,
  signal: AbortSignal,
): Promise<void> {
  let steered: Head | undefined;
  for await (const latest of watchLatest(chat, heartbeatMs, signal)) {
    // The request may have come twice, and had its turn.
    if (latest && isRunning(latest) && !(await chat.findTurn(by, latest)) && !signal.aborted) {
      await steer(chat, latest, { by, isWanted: true });
      steered = latest;
    }
  }
  // If the message has given up, as at a shutdown, that turn is still running.
  await (steered && steer(chat, steered, { by, isWanted: false }));
}
