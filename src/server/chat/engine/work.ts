import { setMaxListeners } from 'node:events';
import { ignore, within } from '../../../util/waiting';
import type { RunningTurn } from './running-turn';

/** How long a drain waits for the store to take the turns that it has released. */
const RELEASE_PATIENCE_MS = 1500;

/** All that an instance still has to do, whether or not a request waits for it. */
export class Work {
  private readonly draining = new AbortController();
  /** Aborts once the instance takes no more turns. */
  readonly drainSignal = this.draining.signal;
  private readonly releasing = new AbortController();
  /** Aborts once a drain's time is up. */
  readonly releaseSignal = this.releasing.signal;
  private readonly tasks = new Set<Promise<void>>();

  constructor(
    private readonly turns: Map<unknown, RunningTurn>,
    private readonly waitUntil: (task: Promise<void>) => void,
  ) {
    // Each turn and each standing request listens.
    setMaxListeners(0, this.drainSignal, this.releaseSignal);
  }

  add(task: Promise<unknown>): void {
    const done: Promise<void> = task.catch(ignore).then(() => void this.tasks.delete(done));
    this.tasks.add(done);
    this.waitUntil(done);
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
