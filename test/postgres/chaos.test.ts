// Jobs on three real processes, which are killed, frozen and restarted at seeded moments. KILLS sets the length.
import { setTimeout as sleep } from 'node:timers/promises';
import { isToolUIPart } from 'ai';
import { postgresStore } from 'genkit-chat-transport/postgres';
import pg from 'pg';
import { expect, onTestFinished, test, vi } from 'vitest';
import { MemoryStorage, textOf, transportTo } from '../support/chat';
import { POSTGRES_BIN, startCluster } from '../support/cluster';
import { randomFrom } from '../support/database';
import { HookPage } from '../support/hook-page';

const KILLS = Number(process.env.KILLS ?? 8);
const WHOLE_TEXT = `${Array.from({ length: 40 }, (_, step) => step).join(' ')} done`;
const server = { url: 'http://balancer.invalid/agent' };
const eventually = (check) => vi.waitFor(check, { interval: 100, timeout: 60_000 });

test.runIf(POSTGRES_BIN)(
  'every job ends, and no tool has its effect twice',
  { timeout: 120_000 + KILLS * 10_000 },
  async () => {
    const cluster = await startCluster({ source: 'job-instance.ts', size: 3 });
    const pool = new pg.Pool({ connectionString: cluster.postgres.url });
    const store = postgresStore(pool);
    onTestFinished(() =>
      store
        .close()
        .then(() => pool.end())
        .then(cluster.stop),
    );
    await cluster.ready();
    const seed = Number(process.env.SEED ?? 1);
    const [random, balancing] = [randomFrom(seed), randomFrom(seed + 1)];
    const fetch = cluster.fetchVia(() => balancing.below(3));
    const config = { fetch, reconnect: { initialDelayMs: 50, maxAttempts: 30 } };
    const jobs = [];
    let isOver = false;

    /** Nobody looks at a job without a browser, so only `supervise` can recover it. */
    async function work(hasBrowser) {
      while (!isOver) {
        const id = crypto.randomUUID();
        const page = hasBrowser ? new HookPage(server, { id, config }) : undefined;
        void page?.send('work');
        await eventually(async () => {
          // A webhook is delivered until it is taken, and a user retries a message that did not arrive.
          if (!(await store.getSnapshot({ sessionId: id }))) {
            await (page
              ? page.state.error && void page.hook.retry()
              : fetch(`${server.url}/job/${id}`, { method: 'POST' }));
          }
          expect(await store.getSnapshot({ sessionId: id })).toMatchObject({ status: 'completed' });
        });
        if (page) {
          await eventually(() => expect([page.lines, page.state.status]).toEqual([['work', WHOLE_TEXT], 'ready']));
          page.close();
        }
        jobs.push(id);
      }
    }

    const faults = { SIGKILL: 0, SIGTERM: 0, freeze: 0 };
    async function wreck() {
      while (faults.SIGKILL < KILLS) {
        await sleep(200 + random.below(800));
        const [index, fault] = [random.below(3), random.pick(['SIGKILL', 'SIGKILL', 'SIGKILL', 'SIGTERM', 'freeze'])];
        faults[fault]++;
        await (fault === 'freeze' ? cluster.freeze(index, 800 + random.below(1600)) : cluster.replace(index, fault));
        await cluster.ready();
      }
      isOver = true;
    }
    await Promise.all([wreck(), work(true), work(true), work(false), work(false)]);

    const runs = cluster.runs().map((line) => JSON.parse(line));
    const counts = { jobs: jobs.length, ...faults, takeovers: 0, unknown: 0, rerun: 0 };
    for (const id of jobs) {
      const { messages } = await transportTo(server, { fetch, storage: new MemoryStorage() }).loadChat(id);
      expect(messages.map(textOf)).toEqual(['work', WHOLE_TEXT]);
      const cards = messages[1].parts.filter(isToolUIPart);
      expect(cards).toHaveLength(40);
      for (const { type, input, output, resultProviderMetadata } of cards) {
        const keys = runs.flatMap(({ chatId, step, key }) => (chatId === id && step === input.step ? key : []));
        if (type === 'tool-idempotent') {
          expect([...new Set(keys)], 'an idempotent tool has one key, and its receipt').toEqual([output]);
          counts.rerun += keys.length - 1;
        } else if (output) {
          expect(keys, 'a plain tool starts once').toEqual([output]);
        } else {
          expect([resultProviderMetadata.genkit.outcome, keys.length <= 1]).toEqual(['unknown', true]);
          counts.unknown++;
        }
      }
      counts.takeovers += (await store.getSnapshot({ sessionId: id })).state.genkitChat.turn.recovery.takeovers;
    }
    if (process.env.KILLS) {
      console.log(counts);
    }
    expect([cluster.crashes, counts.takeovers > 0]).toEqual([[], true]);
  },
);
