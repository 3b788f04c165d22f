import type { StreamManager } from 'genkit/beta';
import { toStreamId } from '../../../../formats/stream-id';
import type { AgentResult } from '../../../../genkit/protocol';
import { fieldsOf } from '../../../../util/json';
import { ignore } from '../../../../util/waiting';
import type { Head } from '../../store/turn-store';
import { turnOf } from '../endings';
import type { Feed } from './feed';

/** Without a stream manager, an ended stream is kept for this long, and all of them up to this many characters. */
const KEEP_MS = 5 * 60_000;
const KEEP_LENGTH = 32 << 20;

export function streamIdOfTurn(head: Head): string {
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
      const subscription = await this.manager.subscribe<object, AgentResult>(streamIdOfTurn(head), {
        onChunk: (chunk) => target.add(chunk),
        onDone: (result) => target.end(result),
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

  private async writeToManager(streamId: string, feed: Feed): Promise<void> {
    const writer = await this.manager?.open(streamId);
    if (!writer) {
      return;
    }
    for await (const json of feed.read()) {
      await writer.write(JSON.parse(json));
    }
    await writer.done(JSON.parse(feed.result ?? '{}'));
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
