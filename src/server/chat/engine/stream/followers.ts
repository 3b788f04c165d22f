import { ignore, sleep, whenAborted, within } from '../../../../util/waiting';
import type { ErrorMask } from '../../errors';
import type { Head } from '../../store/turn-store';
import type { Chat } from '../chat';
import { isRunning, turnOf } from '../endings';
import { resultOfDeleted, resultOfLostStream, toResult } from '../results';
import { Feed } from './feed';
import { type Streams, streamIdOfTurn } from './streams';

/** A stream is opened just after its turn is stored, and ended just after the turn is closed. */
const OPENING_POLL_MS = 100;
const ENDING_PATIENCE_MS = 2000;
const OUTAGE_POLL_MS = 1000;

interface Followed {
  feed: Promise<Feed | undefined>;
  followers: number;
  abandoned: AbortController;
}

/** Streams a turn that another request began. All who follow a turn of another instance share one copy of it. */
export class Followers {
  private readonly followed = new Map<string, Followed>();

  constructor(
    private readonly streams: Streams,
    private readonly errors: ErrorMask,
  ) {}

  /** Gives `undefined` if the turn has ended and its stream is gone. `signal` tells that the follower has left. */
  async follow(chat: Chat, head: Head, signal: AbortSignal): Promise<Feed | undefined> {
    const own = this.streams.findOwnFeed(head);
    if (own) {
      return own;
    }

    const streamId = streamIdOfTurn(head);
    const followed = this.followed.get(streamId) ?? this.start(chat, head);
    this.followed.set(streamId, followed);
    followed.followers++;
    const leave = () => {
      if (--followed.followers === 0) {
        this.followed.delete(streamId);
        followed.abandoned.abort();
      }
    };
    const feed = await followed.feed.catch((error: unknown) => {
      leave();
      throw error;
    });
    void (feed ? whenAborted(signal).then(leave) : leave());
    return feed;
  }

  private start(chat: Chat, head: Head): Followed {
    const abandoned = new AbortController();
    return { feed: this.copy(chat, head, abandoned), followers: 0, abandoned };
  }

  private async copy(chat: Chat, head: Head, copying: AbortController): Promise<Feed | undefined> {
    const feed = new Feed();
    const { signal } = copying;
    const subscribe = () => this.streams.subscribe(head, feed, signal);
    const isOpen = await subscribe();
    if (!isOpen && !isRunning(head)) {
      return undefined;
    }

    void feed.ended.then(() => copying.abort());
    if (!isOpen) {
      void subscribeOnceOpen(subscribe, signal);
    }
    void this.endWithTurn(chat, head, feed, signal);
    return feed;
  }

  /** Nobody can end the stream of an instance that has died, so the stored turn has the last word. */
  private async endWithTurn(chat: Chat, head: Head, feed: Feed, signal: AbortSignal): Promise<void> {
    while (!feed.result) {
      try {
        const closed = await chat.untilClosed(head, signal);
        const isTakenOver = closed !== undefined && turnOf(closed)?.token !== turnOf(head)?.token;
        await untilSilent(feed, isTakenOver || turnOf(closed)?.isAbandoned ? 0 : ENDING_PATIENCE_MS, signal);
        feed.end(isTakenOver || signal.aborted ? resultOfLostStream() : await resultWithoutStream(chat, closed));
      } catch (error) {
        this.errors.report(error);
        await sleep(OUTAGE_POLL_MS, signal);
      }
    }
  }
}

async function subscribeOnceOpen(subscribe: () => Promise<boolean>, signal: AbortSignal): Promise<void> {
  do {
    await sleep(OPENING_POLL_MS, signal);
  } while (!signal.aborted && !(await subscribe().catch(ignore)));
}

async function untilSilent(feed: Feed, patienceMs: number, signal: AbortSignal): Promise<void> {
  for (let seen = -1; seen < feed.chunks.length && !signal.aborted; ) {
    seen = feed.chunks.length;
    await within(patienceMs, feed.ended);
  }
}

async function resultWithoutStream(chat: Chat, closed: Head | undefined) {
  if (!closed) {
    return resultOfDeleted();
  }
  if (closed.finishReason !== 'aborted' && closed.finishReason !== 'failed') {
    return resultOfLostStream();
  }
  const { state } = await chat.read(closed, closed.length - 1);
  return toResult(closed, state.messages ?? [], { isStreamIncomplete: true });
}
