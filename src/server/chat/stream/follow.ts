// Streaming a turn that another request began, on whichever instance it runs.
import { streamIdOf } from '../../../formats/stream-id';
import { ignore, sleep, within } from '../../../util/waiting';
import { publicError } from '../errors';
import type { ChatSnapshot } from '../store/snapshots';
import type { StoredChat } from '../store/stored-chat';
import { isRunning, resultOf, turnOf, unstoredResultOf } from '../store/stored-turn';
import type { Feed } from './feed';

/** A stream is opened just after its turn is stored, and ended just after the turn is closed. */
const OPENING_POLL_MS = 100;
const ENDING_PATIENCE_MS = 2000;

export function streamIdOfTurn(chat: StoredChat, snapshot: ChatSnapshot): string {
  return streamIdOf(chat.sessionId, turnOf(snapshot)?.token ?? '');
}

/**
 * Writes a turn's stream into `feed`, and goes on doing so after it has returned, until the feed ends or `signal` aborts.
 * Gives false if the turn has ended and its stream is gone.
 */
export async function follow(
  chat: StoredChat,
  snapshot: ChatSnapshot,
  feed: Feed,
  signal?: AbortSignal,
): Promise<boolean> {
  const following = new AbortController();
  const copy = () => chat.services.streams.copy(streamIdOfTurn(chat, snapshot), feed, following.signal);
  const isCopying = await copy();
  if (!isCopying && !isRunning(snapshot)) {
    return false;
  }

  signal?.addEventListener('abort', () => following.abort());
  void feed.ended.then(() => following.abort());
  if (!isCopying) {
    void copyOnceOpen(copy, following.signal);
  }
  void endWithTurn(chat, snapshot, feed, following.signal);
  return true;
}

async function copyOnceOpen(copy: () => Promise<boolean>, signal: AbortSignal): Promise<void> {
  do {
    await sleep(OPENING_POLL_MS, signal);
  } while (!signal.aborted && !(await copy().catch(ignore)));
}

/** Nobody can end the stream of an instance that has died, so the stored turn has the last word. */
async function endWithTurn(chat: StoredChat, snapshot: ChatSnapshot, feed: Feed, signal: AbortSignal): Promise<void> {
  const closed = await untilClosedThroughOutages(chat, snapshot, signal);
  const patienceMs = turnOf(closed)?.isAbandoned ? 0 : ENDING_PATIENCE_MS;
  for (let seen = -1; seen < feed.chunks.length && !signal.aborted; ) {
    seen = feed.chunks.length;
    await within(patienceMs, feed.ended);
  }
  if (!closed) {
    feed.end(unstoredResultOf({ kind: 'stopped' }));
  } else if (closed.finishReason === 'aborted' || closed.finishReason === 'failed') {
    feed.end(resultOf(closed, { isStreamIncomplete: true }));
  } else {
    feed.end(unstoredResultOf({ kind: 'failed', error: streamIsGone() }));
  }
}

async function untilClosedThroughOutages(
  chat: StoredChat,
  snapshot: ChatSnapshot,
  signal: AbortSignal,
): Promise<ChatSnapshot | undefined> {
  while (!signal.aborted) {
    try {
      return await chat.untilClosed(snapshot, signal);
    } catch (error) {
      chat.services.errors.report(error);
      await sleep(chat.services.heartbeatMs, signal);
    }
  }
  return undefined;
}

export function streamIsGone() {
  return publicError('NOT_FOUND', 'The stream is gone. Load the chat again.');
}
