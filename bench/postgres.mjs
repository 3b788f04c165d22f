import assert from 'node:assert/strict';
import { mkdtempSync, readdirSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { FileSessionStore } from 'genkit/beta';
import { postgresStore } from 'genkit-chat-transport/postgres';
import { AUTH, chatServer, direct, overHttp, streaming, turn, wholeAtOnce } from './agents.mjs';
import { DATABASE_URL, db, dropDatabase, sentBy } from './database.mjs';
import { onChatServer } from './long-chat.mjs';
import { compare, heading, report } from './measure.mjs';
import { historyOf, noise } from './turn-work.mjs';
import { repeat, TOKEN } from './wire.mjs';

const store = postgresStore(db);
const { chats, agent, handler } = chatServer(() => noise(1000), { store });
const transport = direct(handler);

async function chatOf(turns, afterTurn) {
  const chatId = crypto.randomUUID();
  const costs = {};
  for (let count = 1; count <= turns; count++) {
    const ask = () => turn(transport, { chatId, text: noise(100) });
    costs[count] = count === 10 || count === turns ? await sentBy(ask) : void (await ask());
    await afterTurn?.(chatId);
  }
  return { chatId, costs };
}

/** With indexes, and without the dead rows that autovacuum frees. */
async function bytesStored() {
  await db.query('delete from genkit_chat_streams');
  const { rows } = await db.query('select tablename from pg_tables where schemaname = current_schema()');
  let bytes = 0;
  for (const { tablename } of rows) {
    await db.query(`vacuum full ${tablename}`);
    bytes += Number(
      (await db.query('select pg_total_relation_size($1::regclass)::text as size', [tablename])).rows[0].size,
    );
  }
  return bytes;
}

async function listOf(count) {
  const owner = `owner of ${count}`;
  await db.query(
    `insert into genkit_chat_chats (id, owner, agent, title, updated_at)
    select gen_random_uuid(), $1, 'agent', 'A chat', now() - n * interval '1 second' from generate_series(1, $2::integer) as n`,
    [owner, count],
  );
  await db.query('analyze genkit_chat_chats');
  const { nextCursor: cursor } = await chats.listChats({}, { auth: { userId: owner } });
  return async () => {
    for (let page = 0; page < 20; page++) {
      assert.equal((await chats.listChats({ cursor }, { auth: { userId: owner } })).chats.length, 50);
    }
  };
}

const folder = mkdtempSync(join(tmpdir(), 'chat-bench-'));
const megabytes = (bytes) => `${(bytes / 1e6).toFixed(2)} MB`;
try {
  heading(`The Postgres store, on ${(await db.query('select version()')).rows[0].version.split(' on ')[0]}`);
  const files = new FileSessionStore(folder);
  const long = await chatOf(1000, async (sessionId) => {
    const snapshot = await store.getSnapshot({ sessionId });
    await files.saveSnapshot(snapshot.snapshotId, () => snapshot);
  });
  const fileBytes = readdirSync(folder, { recursive: true }).reduce(
    (sum, file) => sum + statSync(join(folder, file)).size,
    0,
  );
  const ownBytes = JSON.stringify((await store.getSnapshot({ sessionId: long.chatId })).state).length;
  const stored = await bytesStored();
  report(
    "A 1,000-turn chat: FileSessionStore's bytes over ours",
    `${(fileBytes / stored).toFixed(0)}x (${megabytes(fileBytes)}, ${megabytes(stored)})`,
  );
  report("Our bytes over the chat's own JSON", `${(stored / ownBytes).toFixed(2)}x (${megabytes(ownBytes)})`);
  const described = ({ statements, bytes, bytesRead }) =>
    `${statements} statements, ${bytes} bytes sent, ${bytesRead} read`;
  report('Turn 10', described(long.costs[10]));
  report('Turn 1,000', described(long.costs[1000]));

  report(
    'A turn with three tools, 1,000 turns in',
    described(await sentBy(await onChatServer(store, historyOf(1000)))),
  );

  const loads = [long, await chatOf(100)].map(
    ({ chatId }) =>
      () =>
        chats.loadChat(chatId, { agent, auth: AUTH }),
  );
  await compare('Loading 1,000 turns over 100', ...loads, { rounds: 15 });
  report('Statements for each', `${(await sentBy(loads[0])).statements} and ${(await sentBy(loads[1])).statements}`);

  // The table holds only the small list while that is timed.
  const timeOf = async (work) => {
    const times = [];
    for (let round = 0; round < 9; round++) {
      const start = performance.now();
      await work();
      times.push((performance.now() - start) / 20);
    }
    return times.toSorted((a, b) => a - b)[4];
  };
  const [few, many] = [await timeOf(await listOf(1000)), await timeOf(await listOf(100_000))];
  report(
    'A page of the list among 100,000 chats over 1,000',
    `${(many / few).toFixed(2)}x (${many.toFixed(2)} ms, ${few.toFixed(2)} ms)`,
  );

  const tokens = repeat(200, () => TOKEN);
  report(
    `200 turns at once${DATABASE_URL ? ' on a pool of 10' : ''}`,
    await wholeAtOnce(await overHttp(chatServer(streaming(tokens), { store }).handler), 200, tokens),
  );
} finally {
  rmSync(folder, { recursive: true });
  await store.close();
  await dropDatabase();
}
