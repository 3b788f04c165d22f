// Writes the chunks of all of this instance's streams, in order and in as few rows as their readers allow.

import { setTimeout as delay } from 'node:timers/promises';
import { type Deferred, deferred, ignore, sleep } from '../util/waiting';
import type { Changes } from './changes';
import type { Query } from './database';

/** How long the chunks of a stream that someone follows wait for more. Those of any other wait for the next poll. */
const BATCH_MS = 50;
/** How long a stream is kept after its end. */
const KEEP_ENDED = '10 minutes';
/** The waits between attempts at one statement. They add up to a minute, which is enough for a failover. */
const RETRY_DELAYS_MS = [100, 400, 1500, ...Array.from({ length: 29 }, () => 2000)];

/** One row of a stream. The last has its ending. */
export interface Batch {
  chunks: unknown[];
  ending?: { output?: unknown; error?: { status: unknown; message: string } };
}

export interface OpenStream {
  id: string;
  key: string;
  /** The position of its next batch. */
  position: number;
  isFollowed: boolean;
  /** Its next batch, as JSON. */
  chunks: string[];
  ending?: string;
  /** Set once a batch is lost, since no later one may follow a gap. */
  loss?: unknown;
  ended: Deferred<void>;
  stopWatching(): void;
}

/** What a follower publishes, so that the stream's writer learns of it at once. */
export function topicOfFollowers(streamId: string): string {
  return `followers of ${streamId}`;
}

export class StreamBatches {
  private readonly open = new Set<OpenStream>();
  private readonly due = new Set<OpenStream>();
  private writing: Promise<void> | undefined;
  private hurry = new AbortController();
  private readonly closing = new AbortController();

  constructor(
    private readonly query: Query,
    private readonly changes: Changes,
  ) {}

  begin(id: string, key: string): OpenStream {
    const stopWatching = this.changes.watch(topicOfFollowers(id), this.poll);
    const stream = { id, key, position: 0, isFollowed: false, chunks: [], ended: deferred(), stopWatching };
    this.open.add(stream);
    return stream;
  }

  /** The chunk becomes JSON at once, since Genkit's are class instances that may still change. */
  add(stream: OpenStream, chunk: unknown): void {
    stream.chunks.push(JSON.stringify(chunk) ?? 'null');
    if (stream.isFollowed) {
      this.writeSoon(stream);
    }
  }

  async end(stream: OpenStream, ending: Batch['ending']): Promise<void> {
    stream.ending = JSON.stringify(ending);
    stream.stopWatching();
    this.open.delete(stream);
    this.writeNow([stream]);
    await stream.ended.promise;
    if (stream.loss) {
      throw stream.loss;
    }
  }

  /** Writes what is left, but waits for no database that is down. */
  async close(): Promise<void> {
    this.closing.abort();
    this.writeNow([...this.open].filter(hasChunks));
    await this.writing;
  }

  /** Writes the streams that nobody is known to follow, and finds out whether that is still so. */
  private readonly poll = async (): Promise<void> => {
    const unfollowed = [...this.open].filter(({ isFollowed }) => !isFollowed);
    if (unfollowed.length === 0) {
      return;
    }
    this.writeNow(unfollowed.filter(hasChunks));
    const rows = await this.query<{ key: string }>(
      'select key::text from genkit_chat_streams where key = any($1::bigint[]) and is_followed',
      [unfollowed.map(({ key }) => key)],
    );
    const followedKeys = new Set(rows.map(({ key }) => key));
    for (const stream of unfollowed.filter(({ key }) => followedKeys.has(key))) {
      stream.isFollowed = true;
      this.writeNow([stream].filter(hasChunks));
    }
  };

  private writeSoon(stream: OpenStream): void {
    this.due.add(stream);
    this.writing ??= this.writeAll();
  }

  private writeNow(streams: OpenStream[]): void {
    for (const stream of streams) {
      this.writeSoon(stream);
      this.hurry.abort();
    }
  }

  /** Batches are cut when their turn comes, so a slow database gets fewer and larger ones. */
  private async writeAll(): Promise<void> {
    while (this.due.size > 0) {
      await sleep(BATCH_MS, this.hurry.signal);
      const taken = [...this.due];
      const ending = taken.filter((stream) => stream.ending !== undefined);
      this.due.clear();
      this.hurry = this.closing.signal.aborted ? this.closing : new AbortController();
      await this.write(taken).catch((error: unknown) => {
        for (const stream of taken) {
          stream.loss = error;
        }
      });
      for (const { id } of taken) {
        this.changes.hurry(id);
      }
      for (const { ended } of ending) {
        ended.resolve();
      }
    }
    this.writing = undefined;
  }

  private async write(streams: OpenStream[]): Promise<void> {
    const rows = streams.flatMap((stream) => {
      const { id, key, ending, loss } = stream;
      const json = `{"chunks":[${stream.chunks.splice(0).join()}]${ending ? `,"ending":${ending}` : ''}}`;
      return loss ? [] : [[key, stream.position++, json, ending !== undefined, ...this.changes.notificationFor(id)]];
    });
    const columns = Array.from({ length: 6 }, (_, column) => rows.map((row) => row[column]));
    for (const delayMs of RETRY_DELAYS_MS) {
      try {
        return await this.insert(columns);
      } catch {
        await delay(delayMs, undefined, { signal: this.closing.signal }).catch(ignore);
      }
      if (this.closing.signal.aborted) {
        break;
      }
    }
    return this.insert(columns);
  }

  /** A stream that is being deleted, or has been, is passed over, and a batch that is there already is left alone. */
  private async insert(columns: unknown[][]): Promise<void> {
    await this.query(
      `with batch as (
        select batch.* from unnest($1::bigint[], $2::integer[], $3::text[], $4::boolean[], $5::text[], $6::text[])
          as batch (stream, position, json, is_last, channel, payload)
        join genkit_chat_streams on key = stream for key share of genkit_chat_streams skip locked
      ), inserted as (
        insert into genkit_chat_stream_batches select stream, position, json from batch on conflict do nothing
      ), ended as (
        update genkit_chat_streams set expires_at = now() + $7::interval where key in (select stream from batch where is_last)
      )
      select count(pg_notify(channel, payload)) from batch`,
      [...columns, KEEP_ENDED],
    );
  }
}

function hasChunks({ chunks }: OpenStream): boolean {
  return chunks.length > 0;
}
