import { sleep } from '../../../util/waiting';
import type { ChatSnapshot } from '../store/snapshots';
import type { StoredChat } from '../store/stored-chat';
import { isRunning, unstoredResultOf } from '../store/stored-turn';
import { Feed } from '../stream/feed';
import { follow, streamIsGone } from '../stream/follow';

/** How long a turn may take to reach the store: its page was reloaded just after sending, or it waited on another instance. */
const ARRIVAL_PATIENCE_MS = 1000;
const ARRIVAL_POLL_MS = 100;

/** The stream of an earlier request, from its start, or `undefined` if there is none. `signal` tells that the client has left. */
export async function rejoinTurn(chat: StoredChat, requestId: string, signal: AbortSignal): Promise<Feed | undefined> {
  const feed = new Feed();
  const found = await lookFor(chat, requestId, signal);
  if (found instanceof Feed) {
    return found;
  }
  if (found?.kind === 'stored') {
    return (await follow(chat, found.snapshot, feed, signal)) ? feed : undefined;
  }
  if (!found) {
    return undefined;
  }

  followAfterWait(chat, requestId, { running: found.snapshot, feed, signal }).catch(async (error: unknown) => {
    feed.end(unstoredResultOf({ kind: 'failed', error: await chat.services.errors.mask(error) }));
  });
  return feed;
}

/** With `behind`, the turn may be waiting on another instance for the one that runs. */
async function lookFor(
  chat: StoredChat,
  requestId: string,
  signal: AbortSignal,
): Promise<{ kind: 'stored' | 'behind'; snapshot: ChatSnapshot } | Feed | undefined> {
  const deadline = Date.now() + Math.min(ARRIVAL_PATIENCE_MS, chat.services.heartbeatMs);
  for (;;) {
    const latest = await chat.latest();
    const stored = await chat.findTurn(requestId, latest);
    if (stored) {
      return { kind: 'stored', snapshot: stored };
    }
    const local = chat.services.turns.find(chat, requestId);
    if (local) {
      return local.feed;
    }
    if (latest && isRunning(latest)) {
      return { kind: 'behind', snapshot: latest };
    }
    if (Date.now() >= deadline || signal.aborted) {
      return undefined;
    }
    await sleep(ARRIVAL_POLL_MS, signal);
  }
}

async function followAfterWait(
  chat: StoredChat,
  requestId: string,
  { running, feed, signal }: { running: ChatSnapshot; feed: Feed; signal: AbortSignal },
): Promise<void> {
  await chat.untilClosed(running, signal);
  const rejoined = signal.aborted ? undefined : await rejoinTurn(chat, requestId, signal);
  if (!rejoined) {
    throw streamIsGone();
  }
  await rejoined.copyTo(feed, signal);
}
