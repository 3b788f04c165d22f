import type { ActionStreamInput, ActionStreamSubscriber, StreamManager } from 'genkit/beta';
import { parseStreamId } from '../formats/ids';
import { GenkitChatError, messageOf } from '../genkit/errors';
import { fieldsOf, isString } from '../util/json';
import { ignore } from '../util/waiting';
import { type Changes, callListener } from './changes';
import { type Database, toColumn } from './database';
import { sweepFiles } from './files';
import { type Batch, type OpenStream, StreamBatches, topicOfFollowers } from './stream-batches';

/** How long a stream that never ends is kept. */
const KEEP_OPEN = '1 day';
const SWEEP_EVERY_MS = 60_000;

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
        select $1, chat, now() + $3::interval from (select (select key from genkit_chat_chats where id = $2 and not is_deleted for key share) as chat) as found
        where $2::text is null or chat is not null
        returning key::text`,
        [toColumn(streamId), sessionId === undefined ? null : toColumn(sessionId), KEEP_OPEN],
      ),
    );
    return this.createWriter(stream && this.batches.begin(streamId, stream.key));
  }

  async subscribe<Chunk, Output>(
    streamId: string,
    given: ActionStreamSubscriber<Chunk, Output>,
  ): Promise<{ unsubscribe(): void }> {
    const [stream] = await this.database.query<{ key: string }>(
      'update genkit_chat_streams set is_followed = true where id = $1 and expires_at > now() returning key::text',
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
    await Promise.all([this.deliver([subscription]).catch(ignore), this.changes.publish(topicOfFollowers(streamId))]);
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
    const { query } = this.database;
    const sweeping = query('delete from genkit_chat_streams where expires_at < now()', [], 'long');
    this.track(sweeping.then(() => sweepFiles(query))).catch(ignore);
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
