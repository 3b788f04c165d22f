import { setTimeout as delay } from 'node:timers/promises';
import { type Deferred, deferred, sleep } from '../util/waiting';
import type { Changes } from './changes';
import type { Query } from './database';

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
  streamId: string;
  key: string;
  /** The position of its next batch. */
  position: number;
  /** Set once a batch is lost, since no later one may follow a gap. */
  loss?: unknown;
}

interface Unwritten {
  /** As JSON. */
  chunks: string[];
  ending?: string;
  written: Deferred<void>;
}

/** Writes the chunks of all of this instance's streams, in order. Those that come close together share a statement. */
export class StreamBatches {
  private unwritten = new Map<OpenStream, Unwritten>();
  private writing: Promise<void> | undefined;
  private due = new AbortController();
  private readonly closing = new AbortController();

  constructor(
    private readonly query: Query,
    private readonly changes: Changes,
  ) {}

  /** The chunk becomes JSON at once, since Genkit's are class instances that may still change. */
  add(stream: OpenStream, chunk: unknown): void {
    this.unwrittenOf(stream).chunks.push(JSON.stringify(chunk) ?? 'null');
  }

  async end(stream: OpenStream, ending: Batch['ending']): Promise<void> {
    const unwritten = this.unwrittenOf(stream);
    unwritten.ending = JSON.stringify(ending);
    this.due.abort();
    await unwritten.written.promise;
    if (stream.loss) {
      throw stream.loss;
    }
  }

  /** Writes what is left, but waits for no database that is down. */
  async close(): Promise<void> {
    this.closing.abort();
    this.due.abort();
    await this.writing;
  }

  private unwrittenOf(stream: OpenStream): Unwritten {
    const unwritten = this.unwritten.get(stream) ?? { chunks: [], written: deferred() };
    this.unwritten.set(stream, unwritten);
    this.writing ??= this.writeAll();
    return unwritten;
  }

  /** Batches are cut when their turn comes, so a slow database gets fewer and larger ones. */
  private async writeAll(): Promise<void> {
    while (this.unwritten.size > 0) {
      await sleep(BATCH_MS, this.due.signal);
      const taken = [...this.unwritten];
      this.unwritten = new Map();
      this.due = this.closing.signal.aborted ? this.closing : new AbortController();
      await this.write(taken.filter(([stream]) => !stream.loss)).catch((error: unknown) => {
        for (const [stream] of taken) {
          stream.loss = error;
        }
      });
      for (const [stream, { written }] of taken) {
        this.changes.hurry(stream.streamId);
        written.resolve();
      }
    }
    this.writing = undefined;
  }

  private async write(batches: [OpenStream, Unwritten][]): Promise<void> {
    const rows = batches.map(([stream, { chunks, ending }]) => [
      stream.key,
      stream.position++,
      `{"chunks":[${chunks.join()}]${ending ? `,"ending":${ending}` : ''}}`,
      ending !== undefined,
      ...this.changes.notificationFor(stream.streamId),
    ]);
    const columns = Array.from({ length: 6 }, (_, column) => rows.map((row) => row[column]));
    for (const delayMs of RETRY_DELAYS_MS) {
      try {
        return await this.insert(columns);
      } catch {
        await delay(delayMs, undefined, { signal: this.closing.signal }).catch(() => undefined);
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
