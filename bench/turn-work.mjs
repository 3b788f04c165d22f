// The chats and answers that both sides of a comparison get.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { db, sentBy } from './database.mjs';
import { repeat, TOKEN } from './wire.mjs';

export const ANSWER = 'Done.';
const AT_ONCE = 40;
const TOKENS = 300;
const PACE_MS = 10;

/** Random text, which the database cannot compress. */
export const noise = (length) => randomBytes(length).toString('base64').slice(0, length);

export const historyOf = (turns) =>
  repeat(2 * turns, (index) => ({
    role: index % 2 ? 'model' : 'user',
    content: [{ text: noise(index % 2 ? 1000 : 100) }],
  }));

export function wantsTool(prompt, rounds) {
  const turn = prompt.slice(prompt.findLastIndex(({ role }) => role === 'user'));
  return turn.filter(({ role }) => role === 'tool').length < rounds;
}

export async function* atModelPace() {
  for (let count = 0; count < TOKENS; count++) {
    yield await sleep(PACE_MS, TOKEN);
  }
}

async function readLogPosition() {
  return Number((await db.query("select (pg_current_wal_insert_lsn() - '0/0')::text as bytes")).rows[0].bytes);
}

/** A round of 40 turns at once, whose chats `prepare` makes beforehand. It gives the cost of one, with CPU time as `ms`. */
export const everydayRound = (prepare) => async () => {
  const turns = await Promise.all(repeat(AT_ONCE, prepare));
  gc();
  const before = { position: await readLogPosition(), cpu: process.cpuUsage() };
  const { statements } = await sentBy(async () => {
    for (const body of await Promise.all(turns.map((ask, index) => sleep(index * PACE_MS).then(ask)))) {
      assert(body.split(TOKEN).length > TOKENS);
    }
  });
  const { user, system } = process.cpuUsage(before.cpu);
  const logBytes = (await readLogPosition()) - before.position;
  return { ms: (user + system) / 1000 / AT_ONCE, logBytes: logBytes / AT_ONCE, statements: statements / AT_ONCE };
};
