import { createHash, randomUUID } from 'node:crypto';
import { ignore } from '../util/waiting';
import type { Database } from './database';

const CHANNEL = 'genkit_chat';
const POLL_MS = 500;
/** The listening connection is given back once nothing has been watched for this many polls. */
const IDLE_POLLS = 10;

type Poll = () => Promise<void>;

/**
 * Runs the polls that find other instances' changes. `NOTIFY` only makes a poll run sooner, so a pooler or a lost
 * connection costs time, and never data.
 */
export class Changes {
  private readonly instanceId = randomUUID();
  private readonly watches = new Set<{ topic: string; poll: Poll }>();
  /** Each poll runs once at a time. `true` means that it is due again. */
  private readonly running = new Map<Poll, boolean>();
  private timer: ReturnType<typeof setInterval> | undefined;
  private idlePolls = 0;
  private listening: Promise<(() => unknown) | undefined> | undefined;
  private isClosed = false;

  constructor(
    private readonly database: Database,
    private readonly options: { listen: boolean },
  ) {}

  /** Runs `poll` now and then, and soon after a change to `id`, until the function that it gives is called. */
  watch(id: string, poll: Poll): () => void {
    const watch = { topic: toTopic(id), poll };
    this.watches.add(watch);
    this.idlePolls = 0;
    if (!this.isClosed) {
      this.timer ??= setInterval(() => this.tick(), POLL_MS);
      this.timer.ref();
      this.listen();
    }
    return () => {
      this.watches.delete(watch);
      if (this.watches.size === 0) {
        this.timer?.unref();
      }
    };
  }

  /** The arguments of the `pg_notify` that tells other instances of a change, once that is committed. */
  notificationFor(id: string): [channel: string, payload: string] {
    return [CHANNEL, `${this.instanceId} ${toTopic(id)}`];
  }

  /** Tells this instance of a change that is committed. */
  hurry(id: string, { except }: { except?: Poll } = {}): void {
    this.runPolls(toTopic(id), except);
  }

  /** Tells this instance and the others of a change that is committed. If that fails, their polls find it. */
  async publish(id: string): Promise<void> {
    this.hurry(id);
    await this.database.query('select pg_notify($1, $2)', this.notificationFor(id)).catch(ignore);
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await this.rest();
  }

  private tick(): void {
    if (this.watches.size > 0) {
      this.listen();
      this.runPolls(undefined);
    } else if (++this.idlePolls >= IDLE_POLLS) {
      void this.rest();
    }
  }

  private listen(): void {
    if (this.listening || !this.options.listen) {
      return;
    }
    const onMessage = (payload: string) => {
      const [sender, topic = ''] = payload.split(' ');
      if (sender !== this.instanceId) {
        this.runPolls(topic);
      }
    };
    const onLost = () => void (this.listening === listening && this.stopListening());
    const listening = this.database.listen(CHANNEL, { onMessage, onLost }).catch(() => void onLost());
    this.listening = listening;
  }

  private async stopListening(): Promise<void> {
    const { listening } = this;
    this.listening = undefined;
    await listening?.then((hangUp) => hangUp?.()).catch(ignore);
  }

  private rest(): Promise<void> {
    clearInterval(this.timer);
    this.timer = undefined;
    return this.stopListening();
  }

  private runPolls(topic: string | undefined, except?: Poll): void {
    const watches = [...this.watches].filter(
      (watch) => watch.poll !== except && (topic === undefined || watch.topic === topic),
    );
    for (const poll of new Set(watches.map((watch) => watch.poll))) {
      void this.run(poll);
    }
  }

  private async run(poll: Poll): Promise<void> {
    const isRunning = this.running.has(poll);
    this.running.set(poll, true);
    if (isRunning) {
      return;
    }
    while (this.running.get(poll) && !this.isClosed) {
      this.running.set(poll, false);
      // While the database is down, the next poll is the retry.
      await poll().catch(ignore);
    }
    this.running.delete(poll);
  }
}

/** A listener that throws must not fail a save that is stored, or keep the other listeners waiting. */
export function callListener(call: () => void): void {
  try {
    call();
  } catch (error) {
    console.error('A listener of postgresStore threw.', error);
  }
}

/** A notification is limited in length, and any user of the database can listen to it. */
function toTopic(id: string): string {
  return createHash('sha256').update(id).digest('base64url');
}
