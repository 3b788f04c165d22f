import { setTimeout as delay } from 'node:timers/promises';

/** How long an instance holds on to what it could not store: enough for a failover, or a restart of the database. */
export const PATIENCE_MS = 5 * 60_000;
const FIRST_DELAY_MS = 50;
const MAX_DELAY_MS = 2000;
/** An outage would otherwise fill the log with one error. */
const REPORTED_FAILURES = 3;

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
