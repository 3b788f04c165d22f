import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Conversation, moves } from './chat-server';
import { Cluster } from './cluster';
import { latencyFrom } from './latency';
import { HookTab, PlainTab } from './tabs';

/** A store in memory gets slower as it fills. */
const SEQUENCES_PER_CLUSTER = 40;
const STUCK_MS = 30_000;
const EXPECTED = [
  'send',
  'approve',
  'deny',
  'edit',
  'regenerate',
  'reload',
  'stop',
  'fail',
  'drop',
  'kill',
  'rival',
  'update',
  'fork',
];

/** A move that never ends would otherwise use up the test's time, and name nothing. */
async function unlessStuck(conversation, move) {
  let timer;
  const stuck = new Promise((_, reject) => {
    timer = setTimeout(() => {
      const tabs = conversation.tabs.map(({ chat, hook }) => [chat.status, hook?.getState().queue.length]);
      reject(new Error(`The move is stuck. Each tab's status and queue: ${JSON.stringify(tabs)}`));
    }, STUCK_MS);
  });
  return Promise.race([conversation.play(move), stuck]).finally(() => clearTimeout(timer));
}

export function testOneConversation(storeKind, { sequences, alsoPlays = [], isLong = false }) {
  const runs = Number(process.env.SEQUENCES ?? sequences);
  const seed = Number(process.env.SEED ?? 1);
  const title = `two instances and three tabs stay one conversation, on ${storeKind}${isLong ? ' with pages, files and summaries' : ''}, through %s`;
  test.each([
    ['useChat', PlainTab],
    ['the hook', HookTab],
  ])(title, { timeout: 120_000 + runs * 5000 }, async (_, Tab) => {
    const played = {};
    let cluster;
    let count = 0;
    const playAll = async (sequence) => {
      if (count++ % SEQUENCES_PER_CLUSTER === 0) {
        await cluster?.stop();
        cluster = await Cluster.start(storeKind, latencyFrom(seed + count), { isLong });
      }
      const conversation = await Conversation.start(cluster, Tab);
      const history = [];
      try {
        for (const move of sequence) {
          const names = await unlessStuck(conversation, move).catch((error) => {
            error.message += `\nafter ${history.join('; ')}; in ${JSON.stringify(move)}`;
            throw error;
          });
          if (names.length > 0) {
            history.push(`tab ${move.tab}: ${names}`);
          }
          for (const name of names) {
            played[name] = (played[name] ?? 0) + 1;
          }
        }
      } finally {
        conversation.end();
      }
    };
    const property = fc.asyncProperty(fc.array(moves, { minLength: 6, maxLength: 14 }), playAll);
    await fc.assert(property, {
      seed,
      path: process.env.SEQUENCE,
      numRuns: runs,
      endOnFailure: !process.env.SHRINK,
    });
    if (process.env.SEQUENCES) {
      console.log(played);
    }
    expect(Object.keys(played)).toEqual(expect.arrayContaining([...EXPECTED, ...alsoPlays]));
  });
}
