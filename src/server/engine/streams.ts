import type { StreamManager } from 'genkit/beta';
import { toStreamId } from '../../formats/ids';
import { fieldsOf } from '../../util/json';
import { ignore, sleep, whenAborted, within } from '../../util/waiting';
import type { ErrorMask } from '../errors';
import type { Head } from '../store';
import { Feed } from './feed';
import { isRunning, turnOf } from './heads';
import type { Chat } from './stored-chat';
import { resultOfDeleted, resultOfLostStream, toResult } from './turn-end';

/** Without a stream manager, an ended stream is kept for this long, and all of them up to this many characters. */
const KEEP_MS = 5 * 60_000;
const KEEP_LENGTH = 32 << 20;
/** A stream is opened just after its turn is stored, and ended just after the turn is closed. */
const OPENING_POLL_MS = 100;
const OPENING_PATIENCE_MS = 1000;
const ENDING_PATIENCE_MS = 2000;
const OUTAGE_POLL_MS = 1000;

function streamIdOfTurn(head: Head): string {
  return toStreamId(head.chatId, turnOf(head)?.token ?? '');
}

/** The streams of turns: this instance's own in memory, and all instances' in the stream manager if there is one. */
export class Streams {
  private readonly live = new Map<string, Feed>();
  /** Oldest first. */
  private readonly ended = new Map<string, { feed: Feed; endedAt: number }>();
  private endedLength = 0;

  constructor(private readonly manager: StreamManager | undefined) {}

  /** Resolves once others can read the whole stream. Its own readers never wait for that. */
  async publish(head: Head, feed: Feed): Promise<void> {
    const streamId = streamIdOfTurn(head);
    this.live.set(streamId, feed);
    try {
      await this.writeToManager(streamId, feed);
    } finally {
      await feed.ended;
      this.live.delete(streamId);
      if (!this.manager) {
        this.keep(streamId, feed);
      }
    }
  }

  findOwnFeed(head: Head): Feed | undefined {
    const streamId = streamIdOfTurn(head);
    return this.live.get(streamId) ?? this.ended.get(streamId)?.feed;
  }

  /** Copies a stream into `target`, from its start, until `signal` aborts. Gives false if the stream is not to be had. */
  async subscribe(head: Head, target: Feed, signal: AbortSignal): Promise<boolean> {
    const own = this.findOwnFeed(head);
    if (own) {
      void own.copyTo(target);
      return true;
    }
    if (!this.manager) {
      return false;
    }
    try {
      const subscription = await this.manager.subscribe<string, string>(streamIdOfTurn(head), {
        onChunk: (json) => target.addJson(json),
        onDone: (json) => target.endWithJson(json),
        // The stored turn tells how it ended.
        onError: ignore,
      });
      if (signal.aborted) {
        subscription.unsubscribe();
      }
      signal.addEventListener('abort', () => queueMicrotask(() => subscription.unsubscribe()));
      return true;
    } catch (error) {
      if (fieldsOf(error).status === 'NOT_FOUND') {
        return false;
      }
      throw error;
    }
  }

  /** As JSON text. Firebase's databases refuse some keys and shapes, and drop nulls and empty lists. */
  private async writeToManager(streamId: string, feed: Feed): Promise<void> {
    const writer = await this.manager?.open(streamId);
    if (!writer) {
      return;
    }
    await feed.pipeTo((json) => writer.write(json));
    await writer.done(feed.result ?? '{}');
  }

  /** Old streams go when a new one comes, so that no timer outlives a turn. */
  private keep(streamId: string, feed: Feed): void {
    const now = Date.now();
    for (const [oldId, old] of this.ended) {
      if (now - old.endedAt < KEEP_MS && this.endedLength < KEEP_LENGTH) {
        break;
      }
      this.ended.delete(oldId);
      this.endedLength -= old.feed.length;
    }
    this.ended.set(streamId, { feed, endedAt: now });
    this.endedLength += feed.length;
  }
}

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
    const isOpen = (await subscribe()) || (await subscribeOnceOpen(subscribe, findPatienceAfterEnd(head), signal));
    // An instance can die before it has opened its stream. The follower still hears of that, however late it comes.
    if (!isOpen && !isRunning(head) && !turnOf(head)?.isAbandoned) {
      return undefined;
    }

    void feed.ended.then(() => copying.abort());
    if (!isOpen) {
      void subscribeOnceOpen(() => subscribe().catch(() => false), Infinity, signal);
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

/** A short turn can be over before the store has opened its stream. */
function findPatienceAfterEnd(head: Head): number {
  return isRunning(head) ? 0 : OPENING_PATIENCE_MS - Math.max(Date.now() - Date.parse(head.updatedAt ?? ''), 0);
}

async function subscribeOnceOpen(
  subscribe: () => Promise<boolean>,
  patienceMs: number,
  signal: AbortSignal,
): Promise<boolean> {
  for (let waited = 0; waited < patienceMs && !signal.aborted; waited += OPENING_POLL_MS) {
    await sleep(OPENING_POLL_MS, signal);
    if (!signal.aborted && (await subscribe())) {
      return true;
    }
  }
  return false;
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
