import { setMaxListeners } from 'node:events';
import { setTimeout as delay } from 'node:timers/promises';
import { ignore, within } from '../../util/waiting';
import { DEFAULT_DRAIN_MS } from '../options';
import { beforeSigterm } from '../sigterm';

/** How long a drain waits for the store to take the turns that it has released. */
const RELEASE_PATIENCE_MS = 1500;
/** How long an instance holds on to what it could not store: enough for a failover, or a restart of the database. */
const PATIENCE_MS = 5 * 60_000;
const FIRST_DELAY_MS = 50;
const MAX_DELAY_MS = 2000;
/** An outage would otherwise fill the log with one error. */
const REPORTED_FAILURES = 3;

/** All that an instance still has to do, whether or not a request waits for it. */
export class Work {
  private readonly draining = new AbortController();
  /** Aborts once the instance takes no more turns. */
  readonly drainSignal = this.draining.signal;
  private readonly releasing = new AbortController();
  /** Aborts once a drain's time is up. */
  readonly releaseSignal = this.releasing.signal;
  private readonly tasks = new Set<Promise<void>>();
  /** How long SIGTERM waits for the tasks. */
  sigtermMs = DEFAULT_DRAIN_MS;
  private releaseSigterm: (() => void) | undefined;

  constructor(
    private readonly turns: Map<unknown, { finished: Promise<void> }>,
    private readonly waitUntil: (task: Promise<void>) => void,
  ) {
    // Each turn and each standing request listens.
    setMaxListeners(0, this.drainSignal, this.releaseSignal);
  }

  add(task: Promise<unknown>): void {
    const done: Promise<void> = task.catch(ignore).then(() => {
      if (this.tasks.delete(done) && this.tasks.size === 0) {
        this.releaseSigterm?.();
      }
    });
    if (this.tasks.size === 0) {
      this.releaseSigterm = this.holdSigterm();
    }
    this.tasks.add(done);
    this.waitUntil(done);
  }

  /** Has SIGTERM wait for a drain, until the function that it gives is called. */
  holdSigterm(): () => void {
    return beforeSigterm(() => this.drain(this.sigtermMs));
  }

  async drain(timeoutMs: number): Promise<void> {
    this.draining.abort();
    await within(timeoutMs, this.allDone());
    this.releasing.abort();
    await within(RELEASE_PATIENCE_MS, Promise.all([...this.turns.values()].map(({ finished }) => finished)));
  }

  private async allDone(): Promise<void> {
    while (this.tasks.size > 0) {
      await Promise.all(this.tasks);
    }
  }
}

/** Repeats a write until the store takes it. The waits keep no process alive. */
export async function keepTrying<T>(write: () => Promise<T>, report: (error: unknown) => void): Promise<T> {
  const deadline = performance.now() + PATIENCE_MS;
  for (let failures = 0; ; failures++) {
    try {
      return await write();
    } catch (error) {
      if (performance.now() > deadline) {
        throw error;
      }
      if (failures < REPORTED_FAILURES) {
        report(error);
      }
    }
    await delay(Math.min(FIRST_DELAY_MS * 2 ** failures, MAX_DELAY_MS), undefined, { ref: false });
  }
}

/** Runs `task` again and again with a pause between, until the function that it gives is called. It keeps no process alive. */
export function repeat(task: () => Promise<unknown>, pauseMs: number): () => void {
  let isOn = true;
  const timer = setTimeout(() => void task().then(() => isOn && timer.refresh()), pauseMs).unref();
  return () => {
    isOn = false;
    clearTimeout(timer);
  };
}
