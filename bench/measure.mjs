import { setTimeout as sleep } from 'node:timers/promises';

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
export const heading = (title) => console.log(`\n${title}`);
export const report = (title, value) => console.log(`  ${title}: ${value}`);
export const tenfold = (workFor, count) => [workFor(count * 10), workFor(count)];

/**
 * Runs the two in turn, so that both meet the same machine, and reports the first's median time over the second's.
 * The first round only warms up. Work that gives `{ ms }` has timed itself.
 */
export async function compare(title, first, second, { rounds = 7 } = {}) {
  const times = [[], []];
  for (let round = 0; round <= rounds; round++) {
    for (const [side, work] of [first, second].entries()) {
      gc();
      const start = performance.now();
      const { ms = performance.now() - start } = (await work()) ?? {};
      if (round > 0) {
        times[side].push(ms);
      }
    }
  }
  const [a, b] = times.map(median);
  report(title, `${(a / b).toFixed(2)}x (${a.toFixed(1)} ms, ${b.toFixed(1)} ms)`);
}

export async function heapUsed() {
  await sleep(100);
  gc();
  return process.memoryUsage().heapUsed;
}

/** The heap that is still in use while the result of `work` is held. */
export async function retained(title, work) {
  await work();
  const before = await heapUsed();
  const held = [await work()];
  report(title, `${(((await heapUsed()) - before) / 1000).toFixed(0)} kB`);
  held.pop();
}

/** The same object, with `onCall(name, args)` told of each call of a method. */
export function spyOn(target, onCall) {
  return new Proxy(target, {
    get(_, name) {
      const value = target[name];
      if (typeof value !== 'function') {
        return value;
      }
      return (...args) => {
        onCall(name, args);
        return value.apply(target, args);
      };
    },
  });
}
