import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { hold, request } from '../support/agent';
import { outline, until } from '../support/chat';
import { DATABASE_URL, observed } from '../support/database';
import { serveOnPostgres, textsOf } from '../support/listed-chats';

const reset = () => Promise.reject(new Error('read ECONNRESET'));

test('a payment and an answer that end during an outage are stored after it', async () => {
  const paying = hold();
  const script = [request('pay', { sum: 5 }), 'Paid.'];
  const server = await serveOnPostgres(script, { agent: { beforeTool: paying }, heartbeatMs: 100 });
  const outage = { isOn: false };
  const { ann } = await server.another({
    store: server.openStore(observed(server.db, () => outage.isOn && reset()).db),
  });
  const tab = await ann.newTab().say('pay');
  const turn = tab.decide(tab.cards[0], { approved: true });
  await paying.reached;
  outage.isOn = true;
  paying.release();
  await turn;
  expect(tab.error.message).toMatch(/could not be stored yet/);
  outage.isOn = false;
  await until(async () => {
    const { lastMessage } = await ann.openTab(tab);
    expect(outline(lastMessage)).toEqual([expect.stringContaining('"paid":5'), 'text Paid.']);
    expect(lastMessage.metadata.genkit).toMatchObject({ finished: true });
  });
});

test.each([1, 2])('a turn whose first write loses its reply, and %i in all, leaves its chat free', async (count) => {
  const server = await serveOnPostgres();
  let toLose = 0;
  const loseReply = (sql) => {
    const isSecondTurn = tab.lines.at(-1) === 'user: b';
    toLose = isSecondTurn && sql.includes('insert into genkit_chat_snapshots') ? count : toLose;
    return isSecondTurn && sql.includes('genkit_chat_snapshots') && toLose-- > 0 && reset();
  };
  const { ann } = await server.another({ store: server.openStore(observed(server.db, undefined, loseReply).db) });
  const tab = ann.newTab();
  await tab.say('a', 'b', 'c');
  expect(tab.error).toBeUndefined();
  expect(textsOf(await ann.openTab(tab)).filter((text) => text.length === 1)).toEqual(['a', 'b', 'c']);
});

describe.runIf(DATABASE_URL)('on a server', () => {
  /** After `silence()` its open connections pass nothing and never close, while new ones work. */
  async function proxyToDatabase() {
    const target = new URL(DATABASE_URL);
    const pairs = [];
    const proxy = createServer((near) => {
      const far = connect(target.port || 5432, target.hostname);
      near
        .on('error', () => {})
        .pipe(far.on('error', () => {}))
        .pipe(near);
      pairs.push([near, far]);
    }).listen(0, '127.0.0.1');
    await once(proxy, 'listening');
    return {
      connectionString: Object.assign(new URL(target), { host: `127.0.0.1:${proxy.address().port}` }).href,
      silence: () => pairs.map(([near, far]) => [near.unpipe(far), far.unpipe(near)]),
      close: () => [proxy.close(), pairs.flat().map((socket) => socket.destroy())],
    };
  }

  test('one missed deadline replaces all the connections that have gone silent', async () => {
    const server = await serveOnPostgres();
    const proxy = await proxyToDatabase();
    onTestFinished(proxy.close);
    const pool = server.connect({ connectionString: proxy.connectionString });
    const store = server.openStore(pool, { statementTimeoutMs: 1000 });
    const list = () => store.listChats({ owner: 'ann', limit: 1 });
    await Promise.all(Array.from({ length: 8 }, list));
    expect(pool.idleCount).toBeGreaterThan(1);
    proxy.silence();
    await expect(list()).rejects.toMatchObject({ status: 'UNAVAILABLE', message: expect.stringContaining('1000 ms') });
    expect(await list()).toEqual({ chats: [] });
  });

  test('a first write that lands after its deadline leaves its chat free', async () => {
    const server = await serveOnPostgres();
    const { ann } = await server.another({ store: server.openStore(server.connect(), { statementTimeoutMs: 500 }) });
    const tab = await ann.newTab().say('a');
    const locker = await server.db.connect();
    await locker.query('begin; select from genkit_chat_chats for update');
    expect((await tab.say('b')).error.message).toMatch(/^UNAVAILABLE/);
    await locker.query('commit').finally(() => locker.release());
    expect(textsOf(await tab.say('c'))).toEqual(['a', 'answer 1', 'b', 'c', 'answer 2']);
  });

  test('turns from two instances wait for each other under serializable isolation too', async () => {
    const server = await serveOnPostgres();
    const options = `-c search_path=${server.schema} -c default_transaction_isolation=serializable`;
    const strict = () => server.another({ store: server.openStore(server.connect({ options })) });
    const instances = [await strict(), await strict()];
    const chat = await server.ann.newTab().say('first');
    const tabs = await Promise.all([0, 1, 0, 1, 0, 1].map((index) => instances[index].ann.openTab(chat)));
    await Promise.all(tabs.map((tab) => tab.say('more')));
    expect(tabs.map(({ error }) => error)).toEqual(Array(6).fill(undefined));
  });

  test.each([300_000, -300_000])('a clock that is off by %i ms ends no turn that lives', async (skewMs) => {
    const pause = hold();
    const server = await serveOnPostgres([['Once', pause, ' upon a time.']]);
    const other = await server.another();
    const { now } = Date;
    const clock = vi.spyOn(Date, 'now').mockImplementation(() => now() + Math.min(skewMs, 0));
    onTestFinished(() => clock.mockRestore());
    const tab = server.ann.newTab();
    const turn = tab.say('story');
    await tab.shows('Once');
    clock.mockImplementation(() => now() + Math.max(skewMs, 0));
    await other.ann.via.loadChat(tab.id);
    clock.mockRestore();
    pause.release();
    await turn;
    expect(textsOf(await other.ann.openTab(tab))).toEqual(['story', 'Once upon a time.']);
  });
});
