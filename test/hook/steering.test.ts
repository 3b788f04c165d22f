import { describe, expect, test } from 'vitest';
import { hold, linesOf, request, serveAgent } from '../support/agent';
import { until } from '../support/chat';
import { expectReloadToMatch, twoInstances, wiretap } from '../support/chat-requests';
import { serveChats } from '../support/chat-server';
import { openHook } from '../support/hook-page';

/** A job of three steps, whose first tool waits. Any other question gets "Re: " and its text. */
function newJob() {
  const first = hold();
  function script(prompt) {
    const asked = prompt.findLast(({ role }) => role === 'user').content[0].text;
    const steps = prompt.filter(({ role }) => role === 'tool').length;
    return asked === 'Job' && steps < 3 ? request('identity', { value: steps }) : `Re: ${asked}`;
  }
  return { first, script, options: { agent: { beforeTool: (_, { value }) => value === 0 && first() } } };
}

const isSteeredBy = ({ store }, sessionId, count) =>
  until(async () =>
    expect((await store.getSnapshot({ sessionId })).state.genkitChat.turn.steeredBy).toHaveLength(count),
  );

describe("a page's steering message", () => {
  async function inFirstStep(options?) {
    const job = newJob();
    const server = await serveChats(job.script, { ...job.options, ...options });
    const page = await openHook(server);
    void page.send('Job');
    await job.first.reached;
    void page.send('Euros', { steer: true });
    await isSteeredBy(server, page.id, 1);
    return { job, server, page };
  }

  test('ends the job after its step, and is the next turn', async () => {
    const { job, server, page } = await inFirstStep();
    expect(page.state.queue).toMatchObject([{ steers: true }]);
    job.first.release();
    await page.endsWith('Job', '', 'Euros', 'Re: Euros');
    expect(linesOf(server.prompts.at(-1))).toEqual(['user: Job', 'model: identity()', 'tool: 0', 'user: Euros']);
    expect([page.messages[1].metadata.genkit.steered, page.messages[1].metadata.genkit.stopped, page.errors]).toEqual([
      true,
      undefined,
      [],
    ]);
    await expectReloadToMatch(server, page);
  });

  test('outlives a reload, and can be taken back after it', async () => {
    const { job, server, page } = await inFirstStep();
    await page.reload();
    page.hook.unqueue(page.state.queue[0].id);
    await isSteeredBy(server, page.id, 0);
    job.first.release();
    await page.endsWith('Job', 'Re: Job');
    await until(() => expect([page.cards.length, page.storage.size]).toEqual([3, 0]));
  });

  test('that never follows leaves an answer which Retry goes on from', async () => {
    const { job, server, page } = await inFirstStep();
    page.close();
    job.first.release();
    const other = await openHook(server, { id: page.id });
    await other.endsWith('Job', '');
    await other.hook.retry();
    await other.endsWith('Job', 'Re: Job');
    expect([server.ran().length, Boolean(other.messages[1].metadata.genkit.steered)]).toEqual([3, false]);
  });

  test('skips the calls that the last step leaves open', async () => {
    const pause = hold();
    const server = await serveChats([['Paying.', pause, request('pay', {})], 'Not paid.']);
    const page = await openHook(server);
    void page.send('Pay');
    await pause.reached;
    void page.send('Wait', { steer: true });
    await isSteeredBy(server, page.id, 1);
    pause.release();
    await page.endsWith('Pay', 'Paying.', 'Wait', 'Not paid.');
    expect(server.ran()).toEqual([]);
  });

  test('steers a turn that the page has not heard of', async () => {
    const job = newJob();
    const server = await serveChats(job.script, job.options);
    const page = await openHook(server);
    await server.chats.send(page.id, { text: 'Job' }, { agent: server.agent });
    void page.send('Euros', { steer: true });
    await isSteeredBy(server, page.id, 1);
    job.first.release();
    await page.endsWith('Job', '', 'Euros', 'Re: Euros');
  });

  test("only queues on Genkit's own route", async () => {
    const job = newJob();
    const page = await openHook(await serveAgent(job.script, job.options.agent));
    void page.send('Job');
    await job.first.reached;
    void page.send('Euros', { steer: true });
    job.first.release();
    await page.endsWith('Job', 'Re: Job', 'Euros', 'Re: Euros');
  });
});

test('chats.send steers from another instance, and lets the job go on if that instance shuts down', async () => {
  const job = newJob();
  const [first, second, third] = await twoInstances([job.script, job.script, job.script], job.options);
  const id = crypto.randomUUID();
  const send = ({ chats, agent }, text, options?) => chats.send(id, { text }, { agent, ...options });
  const running = await send(first, 'Job');
  const refused = expect(send(second, 'Lost', { steer: true })).rejects.toThrow(/shutting down/);
  await isSteeredBy(first, id, 1);
  await Promise.all([second.chats.drain(), refused, isSteeredBy(first, id, 0)]);
  const steering = send(third, 'Euros', { steer: true });
  await isSteeredBy(first, id, 1);
  job.first.release();
  await (await steering).answer;
  expect([(await running.answer).metadata.genkit.steered, first.ran().length, third.prompts.length]).toEqual([
    true,
    1,
    1,
  ]);
});

test('a steering request that arrives again, after its turn, steers nothing', async () => {
  const job = newJob();
  const server = await serveChats(job.script, job.options);
  const { fetch, sent } = wiretap();
  const page = await openHook(server, { config: { fetch } });
  await page.send('Euros', { steer: true });
  const turn = await server.chats.send(page.id, { text: 'Job' }, { agent: server.agent });
  await job.first.reached;
  const steering = sent.find((body) => JSON.stringify(body).includes('"steers":true'));
  const again = await globalThis.fetch(server.url, {
    method: 'POST',
    headers: { 'content-type': 'application/json', accept: 'text/event-stream' },
    body: JSON.stringify(steering),
  });
  job.first.release();
  expect([(await turn.answer).metadata.genkit.steered, server.ran().length]).toEqual([undefined, 3]);
  expect(await again.text()).toContain('Re: Euros');
});
