import { setTimeout as sleep } from 'node:timers/promises';
import { randomFrom } from '../support/database';

/** Seeded random waits: mostly none, often a moment, and now and then long enough for other things to overtake. */
export function latencyFrom(seed) {
  const { below } = randomFrom(seed);
  function wait(longMs, oneIn) {
    if (below(oneIn) === 0) {
      return sleep(longMs);
    }
    return below(5) === 0 ? sleep(below(4)) : undefined;
  }
  return { database: () => wait(30, 300), network: () => wait(50, 60), join: () => wait(400, 25) };
}

/** The same session store, with a wait before and after each call. */
export function slowStore(store, wait) {
  const slow =
    (method) =>
    async (...args) => {
      await wait();
      return store[method](...args).finally(wait);
    };
  const onSnapshotStateChange = store.onSnapshotStateChange.bind(store);
  return { getSnapshot: slow('getSnapshot'), saveSnapshot: slow('saveSnapshot'), onSnapshotStateChange };
}
