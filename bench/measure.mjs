import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
export const heading = (title) => console.log(`\n${title}`);
export const report = (title, value) => console.log(`  ${title}: ${value}`);
export const tenfold = (workFor, count) => [workFor(count * 10), workFor(count)];

/** Work that gives `{ ms }` has timed itself. */
export async function timed(work) {
  gc();
  const start = performance.now();
  const result = await work();
  return { ms: performance.now() - start, ...result };
}

/**
 * Runs the two in turn, so that both meet the same machine, and reports the first's median time over the second's.
 * The first round only warms up. Gives the results of each side's other rounds.
 */
export async function compare(title, first, second, { rounds = 7 } = {}) {
  const results = [[], []];
  for (let round = 0; round <= rounds; round++) {
    for (const [side, work] of [first, second].entries()) {
      const result = await timed(work);
      if (round > 0) {
        results[side].push(result);
      }
    }
  }
  const [a, b] = results.map((side) => median(side.map(({ ms }) => ms)));
  report(title, `${(a / b).toFixed(2)}x (${a.toFixed(1)} ms, ${b.toFixed(1)} ms)`);
  return results;
}

/** Work that an export of `module` sets up in a process of its own, since Genkit's async hooks slow every promise. */
export async function apart(module, name, ...args) {
  const child = fork(new URL('side.mjs', import.meta.url), [JSON.stringify([module, name, ...args])]);
  const failure = once(child, 'exit').then(() => Promise.reject(new Error(`${name} of ${module} has failed.`)));
  async function nextReply() {
    child.ref();
    child.channel.ref();
    const [reply] = await Promise.race([once(child, 'message'), failure]);
    // It ends once this process has.
    child.channel.unref();
    child.unref();
    return reply;
  }
  await nextReply();
  return () => child.send('go') && nextReply();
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
