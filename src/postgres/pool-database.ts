import { setImmediate } from 'node:timers/promises';
import { GenkitChatError } from '../genkit/errors';
import { isString } from '../util/json';
import { ignore, within } from '../util/waiting';
import { type Database, type Patience, type Query, type Queryable, queryOn, sqlStateOf, throwMapped } from './database';

/** How many times the usual deadline a long statement gets, and the length of values from which any counts as long. */
const LONG_FACTOR = 12;
const LARGE_LENGTH = 1 << 20;
const SERIALIZATION_FAILURE = '40001';
const MAX_ATTEMPTS = 20;

interface PoolClient extends Queryable {
  /** The process that the server named when the connection opened. */
  readonly processID?: number | null;
  on(event: 'error' | 'end', listener: () => void): unknown;
  on(event: 'notification', listener: (message: { payload?: string }) => void): unknown;
  off(event: 'error', listener: () => void): unknown;
  release(destroy?: boolean): void;
}

/** As much of a `pg.Pool` as the store uses. */
export interface PoolLike extends Queryable {
  readonly totalCount: number;
  readonly options?: { max?: number };
  connect(): Promise<PoolClient>;
  on(event: 'error', listener: () => void): unknown;
  on(event: 'acquire', listener: (client: PoolClient) => void): unknown;
  off(event: 'error', listener: () => void): unknown;
  off(event: 'acquire', listener: (client: PoolClient) => void): unknown;
}

/** How many connections of a pool listen, for all the stores on it. */
const listeningCounts = new WeakMap<PoolLike, number>();

/** A connection on loan from the pool. */
interface Loan {
  client: PoolClient;
  query: Query;
  /** Only the first call counts. */
  release(fate: 'keep' | 'destroy'): void;
}

/** A `pg` pool whose statements have a deadline. */
export class PoolDatabase implements Database {
  /** Counts missed deadlines. What has silenced one connection, such as a failover, has silenced all that were open. */
  private epoch = 0;
  private readonly epochs = new WeakMap<PoolClient, number>();
  private onListenerLost: () => void = ignore;
  private isBehindPooler = false;
  /** How many connections the pool has handed out, to anyone. */
  private loanCount = 0;
  /** What needs `onAcquire`: the open store, and each connection that is awaited, as one may be after `close()`. */
  private readonly guards = new Set<unknown>();

  constructor(
    private readonly pool: PoolLike,
    private readonly timeoutMs: number,
  ) {
    pool.on('error', this.onError);
    this.guard(this);
  }

  readonly query = async <Row>(sql: string, values?: unknown[], patience?: Patience): Promise<Row[]> => {
    for (let attempt = 1; ; attempt++) {
      const loan = await this.borrow();
      try {
        return await loan.query<Row>(sql, values, patience);
      } catch (error) {
        // Where the default isolation is stricter than ours, a statement that has waited for a lock must run anew.
        if (sqlStateOf(error) !== SERIALIZATION_FAILURE || attempt === MAX_ATTEMPTS) {
          loan.release('destroy');
          throw error;
        }
      } finally {
        loan.release('keep');
      }
    }
  };

  async transaction<T>(work: (query: Query) => Promise<T>): Promise<T> {
    const loan = await this.borrow();
    const { query } = loan;
    try {
      // The time limit frees the locks of an instance that froze or was cut off.
      await query('begin isolation level read committed; set local idle_in_transaction_session_timeout = 15000');
      const result = await work(query);
      await query('commit');
      return result;
    } catch (error) {
      await query('rollback').catch(() => loan.release('destroy'));
      throw error;
    } finally {
      loan.release('keep');
    }
  }

  async listen(channel: string, { onMessage, onLost }: Parameters<Database['listen']>[1]) {
    // One connection is always left for statements.
    if (this.isBehindPooler || (this.pool.options?.max ?? Infinity) - (listeningCounts.get(this.pool) ?? 0) < 2) {
      return undefined;
    }
    this.countListening(1);
    let loan: Loan | undefined;
    // It is destroyed, so that no other user of the pool gets a connection that listens.
    const hangUp = () => {
      this.countListening(-1);
      loan?.release('destroy');
    };
    try {
      loan = await this.borrow();
      const { client, query } = loan;
      // A pooler makes up a process id of its own. It would hand the connection that listens to its other clients.
      const [server] = await query<{ pid: number }>('select pg_backend_pid() as pid');
      this.isBehindPooler = server?.pid !== (client.processID ?? server?.pid);
      if (this.isBehindPooler) {
        return void hangUp();
      }
      client.on('notification', ({ payload = '' }) => onMessage(payload));
      client.on('error', onLost);
      this.onListenerLost = onLost;
      await query(`listen ${channel}`);
      return hangUp;
    } catch (error) {
      hangUp();
      throw error;
    }
  }

  close(): void {
    this.pool.off('error', this.onError);
    this.unguard(this);
  }

  private guard(reason: unknown): void {
    if (this.guards.add(reason).size === 1) {
      this.pool.on('acquire', this.onAcquire);
    }
  }

  private unguard(reason: unknown): void {
    if (this.guards.delete(reason) && this.guards.size === 0) {
      this.pool.off('acquire', this.onAcquire);
    }
  }

  // A connection that dies with no `error` listener crashes the process. Its queries fail by themselves.
  private readonly onError = () => {};

  // Not after `await pool.connect()`: a connection's first word and its last can come in one packet.
  private readonly onAcquire = (client: PoolClient) => {
    this.loanCount++;
    client.off('error', ignore);
    client.on('error', ignore);
    this.epochOf(client);
  };

  private epochOf(client: PoolClient): number {
    const epoch = this.epochs.get(client) ?? this.epoch;
    this.epochs.set(client, epoch);
    return epoch;
  }

  private async borrow(): Promise<Loan> {
    for (;;) {
      const connecting = this.pool.connect().catch(throwMapped);
      this.guard(connecting);
      void connecting.catch(ignore).then(() => this.unguard(connecting));
      const giveBack = () => connecting.then((late) => late.release(), ignore);
      // A pool that is busy still moves, so only a whole period without a loan counts as silence.
      for (let seen = this.loanCount; !(await settlesWithin(this.timeoutMs, connecting)); seen = this.loanCount) {
        if (seen === this.loanCount) {
          void giveBack();
          throw noAnswerWithin(this.timeoutMs);
        }
      }
      const client = await connecting;
      if (this.epochOf(client) === this.epoch) {
        return this.lend(client);
      }
      client.release(true);
    }
  }

  private lend(client: PoolClient): Loan {
    let isReturned = false;
    const release: Loan['release'] = (fate) => {
      if (!isReturned) {
        isReturned = true;
        client.release(fate === 'destroy');
      }
    };
    const onMiss = () => {
      release('destroy');
      // The other statements that were under way will miss theirs too, which says nothing of newer connections.
      if (this.epochOf(client) === this.epoch) {
        this.epoch++;
        this.onListenerLost();
      }
    };
    const query: Query = <Row>(sql: string, values: unknown[] = [], patience: Patience = 'usual') => {
      const running = queryOn(client)<Row>(sql, values.length > 0 ? values : undefined);
      const isLong = patience === 'long' || lengthOf(values) > LARGE_LENGTH;
      return patience === 'unlimited'
        ? running
        : byDeadline(running, this.timeoutMs * (isLong ? LONG_FACTOR : 1), onMiss);
    };
    return { client, query, release };
  }

  private countListening(change: number): void {
    listeningCounts.set(this.pool, (listeningCounts.get(this.pool) ?? 0) + change);
  }
}

async function byDeadline<T>(work: Promise<T>, ms: number, onMiss: () => void): Promise<T> {
  if (await settlesWithin(ms, work)) {
    return work;
  }
  onMiss();
  throw noAnswerWithin(ms);
}

/** Rejects if the work does. */
async function settlesWithin(ms: number, work: Promise<unknown>): Promise<boolean> {
  const settled = work.then(() => true);
  // If this process was the one that stood still, the reply is waiting to be read.
  return (await within(ms, settled)) ?? Promise.race([settled, setImmediate(false)]);
}

function noAnswerWithin(ms: number): GenkitChatError {
  return new GenkitChatError('UNAVAILABLE', `The database did not answer within ${ms} ms.`);
}

function lengthOf(values: unknown[]): number {
  return values.flat().reduce<number>((sum, value) => sum + (isString(value) ? value.length : 0), 0);
}
