import { setTimeout as delay } from 'node:timers/promises';
import type { ActionStreamInput, ActionStreamSubscriber, StreamManager } from 'genkit/beta';
import { parseStreamId } from '../formats/ids';
import { GenkitChatError, messageOf } from '../genkit/errors';
import { fieldsOf, isString } from '../util/json';
import { type Deferred, deferred, ignore, sleep } from '../util/waiting';
import { type Changes, callListener } from './changes';
import { type Database, type Query, toColumn } from './database';

/** How long a stream that never ends is kept. */
const KEEP_OPEN = '1 day';
const SWEEP_EVERY_MS = 60_000;
const BATCH_MS = 50;
/** How long a stream is kept after its end. */
const KEEP_ENDED = '10 minutes';

const GONE: Batch = {
  chunks: [],
  ending: { error: { status: 'NOT_FOUND', message: 'The stream has expired, or its chat was deleted.' } },
};

interface Subscription {
  key: string;
  /** The position of the next batch. */
  position: number;
  subscriber: ActionStreamSubscriber<unknown, unknown>;
  unsubscribe(): void;
}

/** Genkit's `StreamManager` on the tables. */
export class PostgresStreams implements StreamManager {
  private readonly subscriptions = new Set<Subscription>();
  private readonly inserts = new Set<Promise<unknown>>();
  private readonly batches: StreamBatches;
  private sweptAt = 0;

  constructor(
    private readonly database: Database,
    private readonly changes: Changes,
  ) {
    this.batches = new StreamBatches(database.query, changes);
  }

  async open<Chunk, Output>(streamId: string): Promise<ActionStreamInput<Chunk, Output>> {
    this.sweep();
    const sessionId = parseStreamId(streamId)?.sessionId;
    // A stream of the chat server goes with its chat. If that is gone already, nothing is written.
    const [stream] = await this.track(
      this.database.query<{ key: string }>(
        `insert into genkit_chat_streams (id, chat, expires_at)
        select $1, chat, now() + $3::interval from (select (select key from genkit_chat_chats where id = $2 for key share) as chat) as found
        where $2::text is null or chat is not null
        returning key::text`,
        [toColumn(streamId), sessionId === undefined ? null : toColumn(sessionId), KEEP_OPEN],
      ),
    );
    return this.createWriter(stream && { streamId, key: stream.key, position: 0 });
  }

  async subscribe<Chunk, Output>(
    streamId: string,
    given: ActionStreamSubscriber<Chunk, Output>,
  ): Promise<{ unsubscribe(): void }> {
    const [stream] = await this.database.query<{ key: string }>(
      'select key::text from genkit_chat_streams where id = $1 and expires_at > now()',
      [toColumn(streamId)],
    );
    if (!stream) {
      throw await notFound(streamId);
    }
    const stopPolling = this.changes.watch(streamId, this.poll);
    const unsubscribe = () => {
      stopPolling();
      this.subscriptions.delete(subscription);
    };
    // It gets what the stream's writer was given.
    const subscriber = given as ActionStreamSubscriber<unknown, unknown>;
    const subscription = { key: stream.key, position: 0, subscriber, unsubscribe };
    this.subscriptions.add(subscription);
    // If this fails, the next poll delivers the same.
    await this.deliver([subscription]).catch(ignore);
    return { unsubscribe };
  }

  /** Waits for the writes that are under way, and for those that they lead to. */
  async settle(): Promise<void> {
    await Promise.allSettled(this.inserts);
    // A stream that has just been opened gets its first chunks now.
    await new Promise(setImmediate);
    await this.batches.close();
  }

  /** `write` never waits for the database. */
  private createWriter<Chunk, Output>(opened: OpenStream | undefined): ActionStreamInput<Chunk, Output> {
    let stream = opened;
    const end = async (ending: Batch['ending']) => {
      const ended = stream && this.batches.end(stream, ending);
      stream = undefined;
      await ended;
    };
    return {
      write: async (chunk) => stream && this.batches.add(stream, chunk),
      done: (output) => end({ output }),
      error: (error) => end({ error: { status: fieldsOf(error).status, message: messageOf(error) } }),
    };
  }

  private readonly poll = () => this.deliver([...this.subscriptions]);

  /** One statement brings the new batches of all these streams, and a row without one for each stream that is gone. */
  private async deliver(subscriptions: Subscription[]): Promise<void> {
    const rows = await this.database.query<{ index: number; position: number; json: string | null }>(
      `select wanted.index::integer - 1 as index, batch.position, batch.json
      from unnest($1::bigint[], $2::integer[]) with ordinality as wanted (stream, position, index)
      left join genkit_chat_stream_batches as batch on batch.stream = wanted.stream and batch.position >= wanted.position
      where batch.stream is not null or not exists (select from genkit_chat_streams where key = wanted.stream)
      order by batch.position`,
      [subscriptions.map(({ key }) => key), subscriptions.map(({ position }) => position)],
      // A stream that is read from its start may be long. A poll must not be, since all followers wait for it.
      subscriptions.every(({ position }) => position === 0) ? 'long' : 'usual',
    );
    for (const { index, position, json } of rows) {
      const subscription = subscriptions[index];
      if (!subscription || !this.subscriptions.has(subscription)) {
        continue;
      }
      if (json === null) {
        handOn(GONE, subscription);
      } else if (subscription.position === position) {
        handOn(JSON.parse(json), subscription);
      }
    }
  }

  private sweep(): void {
    if (Date.now() - this.sweptAt < SWEEP_EVERY_MS) {
      return;
    }
    this.sweptAt = Date.now();
    this.track(this.database.query('delete from genkit_chat_streams where expires_at < now()', [], 'long')).catch(
      ignore,
    );
  }

  private async track<T>(insert: Promise<T>): Promise<T> {
    this.inserts.add(insert);
    try {
      return await insert;
    } finally {
      this.inserts.delete(insert);
    }
  }
}

function handOn({ chunks, ending }: Batch, subscription: Subscription): void {
  const { subscriber } = subscription;
  subscription.position++;
  for (const chunk of chunks) {
    callListener(() => subscriber.onChunk(chunk));
  }
  if (!ending) {
    return;
  }
  subscription.unsubscribe();
  const { output, error } = ending;
  if (error) {
    const status = isString(error.status) ? error.status : 'INTERNAL';
    callListener(() => subscriber.onError(new GenkitChatError(status, error.message)));
  } else {
    callListener(() => subscriber.onDone(output));
  }
}

/** Genkit's own routes answer with 204 only for their own class of error. The chat server goes by the status. */
async function notFound(streamId: string): Promise<Error> {
  const text = 'There is no such stream.';
  if (parseStreamId(streamId)) {
    return new GenkitChatError('NOT_FOUND', text);
  }
  const { StreamNotFoundError } = await import('genkit/beta');
  return new StreamNotFoundError(text);
}
/** The waits between attempts at one statement. They add up to a minute, which is enough for a failover. */
const RETRY_DELAYS_MS = [100, 400, 1500, ...Array.from({ length: 29 }, () => 2000)];

/** One row of a stream. The last has its ending. */
interface Batch {
  chunks: unknown[];
  ending?: { output?: unknown; error?: { status: unknown; message: string } };
}

interface OpenStream {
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
class StreamBatches {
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
