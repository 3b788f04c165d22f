import { compactHistory } from 'genkit-chat-transport/server';
import { describe, expect, test } from 'vitest';
import { hold, linesOf, request, require, responsesIn, stores } from '../support/agent';
import { outline, until } from '../support/chat';
import { expectReloadToMatch, failure, genkitOf, loadedLines, picture } from '../support/chat-requests';
import { newTab, openTab, serveChats, untilStopped } from '../support/chat-server';

const { fallback, retry } = require('@genkit-ai/middleware');
const fileOf = (mediaType) => ({ ...picture, mediaType });
const hooks = (given) => ({ name: 'own', instantiate: () => given });
const lastPromptOf = ({ prompts }) => linesOf(prompts.at(-1)).join('\n');
const marksOf = async (server, tab) =>
  (await openTab(server, tab)).messages.map(({ metadata }) => metadata?.genkit?.refused);

/** A model that refuses a prompt whose lines match `rule.pattern`. */
async function servePicky(pattern, { status = 'INVALID_ARGUMENT', otherwise = () => 'ok' } = {}) {
  const rule = { pattern };
  const server = await serveChats((prompt) =>
    rule.pattern?.test(linesOf(prompt).join()) ? failure(status) : otherwise(prompt),
  );
  return { server, rule, tab: newTab(server) };
}

describe('nothing is left out on a guess', () => {
  test('an account that is empty costs no file and no question', async () => {
    const { server, rule, tab } = await servePicky(/./);
    await tab.sendMessage({ text: 'look', files: [picture] });
    await tab.say('hello?');
    rule.pattern = undefined;
    await tab.sendMessage();
    expect(lastPromptOf(server)).toBe('user: image/png | look\nuser: hello?');
    expect(await marksOf(server, tab)).toEqual([undefined, undefined, undefined]);
  });

  test("an error of the app's middleware is no refusal", async () => {
    let calls = 0;
    const model = () => ++calls && Promise.reject(failure('FAILED_PRECONDITION'));
    const tab = newTab(await serveChats([], { use: [hooks({ model })] }));
    await tab.sendMessage({ files: [picture] });
    await tab.say('hello?');
    expect(calls).toBe(2);
  });

  test('a vague error stands if there is nothing to leave out', async () => {
    const server = await serveChats(() => failure('UNKNOWN'));
    expect([(await newTab(server).say('hi')).status, server.prompts.length]).toEqual(['error', 1]);
  });

  test('after a vague error a smaller prompt is only a probe, which ends at its first word', async () => {
    const probing = untilStopped();
    const script = ['ok', failure('UNKNOWN'), [request('note', { text: 'probe' }), probing], 'Back.'];
    const server = await serveChats(script, { use: [retry({ statuses: [] })] });
    const tab = newTab(server);
    await tab.sendMessage({ files: [picture] });
    await tab.say('well?');
    expect([outline(tab.lastMessage), server.ran(), probing.isStopped]).toEqual([['text Back.'], [], true]);
    expect(server.prompts.slice(1).map((prompt) => /png/.test(linesOf(prompt).join()))).toEqual([true, false, true]);
    expect([genkitOf(tab).usage.isEstimate, await marksOf(server, tab)]).toEqual([true, Array(4).fill(undefined)]);
    await expectReloadToMatch(server, tab);
  });

  test('two outages in a row mark nothing', async () => {
    const server = await serveChats(['ok', failure('UNKNOWN'), failure('UNKNOWN'), 'Back.']);
    const tab = newTab(server);
    await tab.sendMessage({ files: [picture] });
    expect((await tab.say('well?')).status).toBe('error');
    await tab.sendMessage();
    expect([tab.answer, lastPromptOf(server)]).toEqual(['Back.', expect.stringContaining('png')]);
  });

  test('a Stop during a probe ends the turn', async () => {
    const probing = untilStopped();
    const server = await serveChats(['ok', failure('UNKNOWN'), probing]);
    const tab = newTab(server);
    await tab.sendMessage({ files: [picture] });
    const turn = tab.say('well?');
    await until(() => expect(probing.isReached).toBe(true));
    await Promise.all([tab.via.stop(tab.id), turn]);
    expect([probing.isStopped, server.prompts.length, server.errors]).toEqual([true, 3, []]);
  });

  test.each([
    ['a refusal', () => failure('INVALID_ARGUMENT', 'Unable to download the file.')],
    ['a refusal that names no cause', () => failure('INVALID_ARGUMENT')],
    ['an error without a status', () => new Error('HTTP error downloading media')],
  ])('after %s, of five earlier files only the two that have expired go', async (_, toError) => {
    let expired;
    const server = await serveChats((prompt) => (expired?.test(linesOf(prompt).join()) ? toError() : 'ok'));
    const tab = newTab(server);
    for (const name of 'abcde') {
      await tab.sendMessage({ files: [fileOf(`image/x-${name}`)] });
    }
    expired = /x-[bd]/;
    expect((await tab.say('well?')).error).toBeUndefined();
    expect(lastPromptOf(server).match(/x-./g)).toEqual(['x-a', 'x-c', 'x-e']);
    expect((await marksOf(server, tab)).flatMap((mark, index) => (mark ? index : []))).toEqual([2, 6]);
  });

  test.each(['INVALID_ARGUMENT', 'INTERNAL'])(
    'after %s, only the unanswered file goes, and never from its own question',
    async (status) => {
      const { server, tab } = await servePicky(/tiff/, { status });
      await tab.sendMessage({ text: 'first', files: [picture] });
      await tab.sendMessage({ text: 'second', files: [fileOf('image/tiff')] });
      await tab.sendMessage();
      expect(tab.status).toBe('error');
      await tab.say('never mind');
      expect(lastPromptOf(server)).toMatch(/image\/png \| first.*\[A file is left out.*\| second.*never mind/s);
      expect(await marksOf(server, tab)).toEqual([undefined, undefined, 'files', undefined, undefined]);
      const { length } = server.prompts;
      await tab.say('thanks');
      expect(server.prompts).toHaveLength(length + 1);
    },
  );

  test("of one message's files, only the bad one goes", async () => {
    const { server, tab } = await servePicky(/tiff/);
    await tab.sendMessage({ text: 'both', files: [fileOf('image/tiff'), picture] });
    await tab.say('never mind', 'thanks');
    expect(lastPromptOf(server)).toMatch(/^user: \[A file is left out.* \| image\/png \| both/);
  });

  test.each(['INVALID_ARGUMENT', 'INTERNAL'])(
    'after %s, of three unanswered questions only the bad one goes',
    async (status) => {
      const { server, rule, tab } = await servePicky(/./, { status });
      await tab.say('before', 'poison', 'after');
      rule.pattern = /poison/;
      await tab.say('well?');
      expect(await marksOf(server, tab)).toEqual([undefined, 'all', undefined, undefined, undefined]);
    },
  );

  describe('while the first model is down', () => {
    const refusal = () => Promise.reject(failure('INVALID_ARGUMENT', 'This model takes no image.'));

    /** The fallback turns down a prompt whose lines match `pattern`. */
    async function serveOutage(pattern, turnDown, use = []) {
      const outage = { status: undefined };
      const spare = async ({ messages }) =>
        pattern.test(linesOf(messages).join())
          ? turnDown()
          : { message: { role: 'model', content: [{ text: 'Spare.' }] } };
      const server = await serveChats(() => (outage.status ? failure(outage.status) : 'ok'), {
        use: [fallback({ models: [{ name: 'spare' }] }), ...use],
        agent: { moreTools: (ai) => ai.defineModel({ name: 'spare' }, spare) && [] },
      });
      return { server, outage, tab: newTab(server) };
    }

    test.each([
      ['UNAVAILABLE', 'refuses', refusal],
      ['INTERNAL', 'refuses', refusal],
      ['UNAVAILABLE', 'declines', () => ({ finishReason: 'blocked' })],
    ])('with %s, a file that the fallback %s stays', async (status, _, turnDown) => {
      const { server, outage, tab } = await serveOutage(/image\/png/, turnDown);
      await tab.sendMessage({ files: [picture] });
      outage.status = status;
      await tab.say('q2');
      outage.status = undefined;
      await tab.sendMessage();
      expect(lastPromptOf(server)).toBe('user: image/png\nmodel: ok\nuser: q2');
    });

    test("the error names a question's file that the fallback refuses", async () => {
      const { outage, tab } = await serveOutage(/image\/png/, refusal);
      outage.status = 'UNAVAILABLE';
      await tab.sendMessage({ files: [picture] });
      expect(tab.error.message).toContain('cannot take a file of this message');
    });

    test('an agent that compacts still tries a summary', async () => {
      const turnDown = () => Promise.reject(failure('INVALID_ARGUMENT'));
      const { outage, tab } = await serveOutage(/q1.*q3/s, turnDown, [compactHistory({ maxTokens: 100_000 })]);
      await tab.say(...['q1', 'q2'].map((text) => `${text} ${'and '.repeat(900)}`));
      outage.status = 'UNAVAILABLE';
      expect((await tab.say('q3')).answer).toBe('Spare.');
    });
  });

  test('a file that both a model and its fallback refuse goes', async () => {
    const reply = (prompt) => (/tiff/.test(linesOf(prompt).join()) ? failure('INTERNAL') : 'ok');
    const refuse = () => Promise.reject(failure('INVALID_ARGUMENT'));
    const server = await serveChats(reply, {
      use: [fallback({ models: [{ name: 'spare' }] })],
      agent: { moreTools: (ai) => ai.defineModel({ name: 'spare' }, refuse) && [] },
    });
    const tab = newTab(server);
    await tab.sendMessage({ files: [fileOf('image/tiff')] });
    expect((await tab.say('never mind')).answer).toBe('ok');
  });

  test('a lasting refusal that speaks of a file costs no more for each unanswered question', async () => {
    const server = await serveChats(() => failure('INVALID_ARGUMENT', 'This key may not read an image.'));
    await newTab(server).say('q1', 'q2', 'q3', 'q4', 'q5');
    expect(server.prompts).toHaveLength(1 + 4 * 2);
  });

  test("of one step's results, a small one that is refused takes no larger one with it", async () => {
    const calls = ['a long and harmless result', 'poison'].map((value) => request('identity', { value }));
    const server = await serveChats((prompt) => {
      const outputs = responsesIn(prompt).map(({ output }) => output);
      const reply = outputs.length > 0 ? 'Done.' : calls;
      return outputs.includes('poison') ? failure('INVALID_ARGUMENT') : reply;
    });
    await newTab(server).say('go');
    const outputs = responsesIn(server.prompts.at(-1)).map(({ output }) => output);
    expect(outputs).toEqual(['a long and harmless result', { note: expect.stringContaining('left out') }]);
  });

  test("a model's refused file is marked, and not its neighbour, in a prompt that lacks its reasoning", async () => {
    const media = (contentType) => ({ media: { url: picture.url, contentType } });
    const replies = [[{ reasoning: 'Hm' }, media('image/tiff'), media('image/png')]];
    const { server, rule, tab } = await servePicky(undefined, { otherwise: () => replies.shift() ?? 'ok' });
    await tab.sendMessage({ files: [fileOf('image/x-first')] });
    // Leaving out the first file makes the reasoning after it stale.
    rule.pattern = /x-first/;
    await tab.say('q2');
    rule.pattern = /tiff/;
    await tab.say('q3');
    rule.pattern = undefined;
    await tab.say('q4');
    expect(lastPromptOf(server)).toMatch(/model: \[A file is left out[^|]*\| image\/png\n/);
  });

  test('an answered file that is refused later goes in the same turn', async () => {
    const { server, rule, tab } = await servePicky(undefined);
    await tab.sendMessage({ files: [picture] });
    rule.pattern = /png/;
    expect((await tab.say('its colour?')).error).toBeUndefined();
    expect((await marksOf(server, tab))[0]).toBe('files');
  });

  test("a tool's result that is refused is marked on its answer, and the model learns that the tool ran", async () => {
    const otherwise = (prompt) => (prompt.length === 1 ? request('identity', { value: 'poison' }) : 'Done.');
    const { server, tab } = await servePicky(/"poison"/, { otherwise });
    await tab.say('go');
    expect([tab.answer, server.ran(), lastPromptOf(server)]).toEqual([
      'Done.',
      ['identity'],
      expect.stringContaining('The tool ran'),
    ]);
    expect(await marksOf(server, tab)).toEqual([undefined, 'all']);
    expect((await openTab(server, tab)).cards[0].output).toBe('poison');
  });

  test('a resource that Genkit does not know ends no chat', async () => {
    const tab = newTab(await serveChats(['Fine.']));
    await tab.sendMessage({ parts: [{ type: 'data-genkit', data: { resource: { uri: 'none://a' } } }] });
    expect(tab.status).toBe('error');
    expect((await tab.say('never mind')).answer).toBe('Fine.');
  });
});

test('a "go on" that got no answer stays in every later prompt', async () => {
  const server = await serveChats([['Once', failure('UNAVAILABLE')], failure('UNAVAILABLE'), 'Fine.']);
  const tab = await newTab(server).say('story');
  await tab.sendMessage();
  await tab.say('never mind');
  expect(linesOf(server.prompts[2])).toEqual([...linesOf(server.prompts[1]), 'user: never mind']);
});

describe.each(['model', 'generate'])('a %s hook that changes the final message', (hook) => {
  const changing = (change) =>
    hooks({
      async [hook](given, context, next) {
        const response = await next(given, context);
        for (const part of response.message.content.filter(({ text }) => text)) {
          part.text = change(part.text);
        }
        return response;
      },
    });

  test('has only its version stored, and sent to the model', async () => {
    const store = stores.InMemorySessionStore();
    const server = await serveChats(['It is sesame.', 'Bye.'], {
      store,
      use: [changing((text) => text.replace('sesame', '…'))],
    });
    const tab = await newTab(server).say('key?', 'thanks');
    expect((await loadedLines(tab))[1]).toBe('assistant: It is ….');
    expect(JSON.stringify([server.prompts, await store.getSnapshot({ sessionId: tab.id })])).not.toContain('sesame');
    expect(tab.lines[1]).toBe(process.env.SDK === 'ai7' ? 'assistant: It is ….' : 'assistant: It is sesame.It is ….');
  });

  test('streams only what it adds', async () => {
    const server = await serveChats(['Hi.'], { use: [changing((text) => `${text} Bye.`)] });
    const tab = await newTab(server).say('hi');
    expect(tab.answer).toBe('Hi. Bye.');
    await expectReloadToMatch(server, tab);
  });
});

describe("a model's call to an unknown tool", () => {
  test.each([
    ['alone', [], []],
    ['beside one that runs', [request('identity', { value: 1 })], ['identity']],
  ])('%s fails its own card, and the model is told', async (_, siblings, ran) => {
    const server = await serveChats([[request('wether', {}), ...siblings], 'Sorry.']);
    const tab = await newTab(server).say('go');
    expect([outline(tab.lastMessage)[0], tab.answer, server.ran()]).toEqual([
      'wether {} → output-error',
      'Sorry.',
      ran,
    ]);
    expect(responsesIn(server.prompts[1])[0]).toMatchObject({
      name: 'wether',
      output: { error: expect.stringContaining('forecast') },
    });
    expect(linesOf(server.prompts[1])[1]).toMatch(/^model: wether\(\)/);
    await expectReloadToMatch(server, tab);
  });

  test('beside an interrupt waits with it', async () => {
    const server = await serveChats([[request('wether', {}), request('pay', { sum: 1 })], 'Paid.']);
    const tab = await newTab(server).say('go');
    await expectReloadToMatch(server, tab);
    await tab.decide(tab.cards[1], { approved: true });
    expect(responsesIn(server.prompts[1]).map(({ name }) => name)).toEqual(['wether', 'pay']);
    await expectReloadToMatch(server, tab);
  });
});

test('results and errors show while a sibling still runs, also one that then interrupts', async () => {
  const slow = hold();
  const beforeTool = (name, _, { interrupt }) => name === 'note' && slow().then(() => interrupt());
  const server = await serveChats([[request('note', {}), request('identity', { value: 1 }), request('crash', {})]], {
    agent: { beforeTool },
  });
  const tab = newTab(server);
  const turn = tab.say('go');
  await until(() =>
    expect(tab.cards.map(({ state }) => state)).toEqual(['input-available', 'output-available', 'output-error']),
  );
  expect(tab.cards[1].preliminary).toBeFalsy();
  slow.release();
  await turn;
  await expectReloadToMatch(server, tab);
});

describe('an answer says how it ended', () => {
  test('at the token limit, and goes on from there', async () => {
    const server = await serveChats([['One', { finishReason: 'length' }], ' two.']);
    const tab = await newTab(server).say('count');
    const reloaded = await openTab(server, tab);
    expect([genkitOf(tab).finishReason, genkitOf(reloaded).finishReason]).toEqual(['length', 'length']);
    await reloaded.sendMessage();
    expect([reloaded.answer, genkitOf(reloaded).finishReason]).toEqual(['One two.', 'stop']);
  });

  test('at maxTurns, whose last call stays one that did not run', async () => {
    const server = await serveChats([request('identity', {}), request('identity', {}), 'Done.'], {
      agent: { maxTurns: 1 },
    });
    const tab = await newTab(server).say('work');
    expect([tab.error.message, genkitOf(tab).finishReason]).toEqual([expect.stringContaining('maxTurns'), 'error']);
    await tab.sendMessage();
    expect([tab.answer, server.ran(), server.errors.length]).toEqual(['Done.', ['identity'], 1]);
    expect(tab.cards[1].resultProviderMetadata.genkit.outcome).toBe('not-run');
  });

  test('with the tokens of a stopped call that reports them', async () => {
    const reportsAtStop = (options) => untilStopped()(options).catch(() => {});
    const tab = newTab(await serveChats([['Once', reportsAtStop]]));
    const turn = tab.say('story');
    await tab.shows('Once');
    await Promise.all([tab.via.stop(tab.id), turn]);
    expect(genkitOf(tab)).toMatchObject({ stopped: true, usage: { totalTokens: 8 } });
  });

  test('on each card that has no result, live and restored', async () => {
    const beforeTool = (name, _, context) => name === 'note' && untilStopped()(context);
    const server = await serveChats([[request('crash', {}), request('note', {})]], { agent: { beforeTool } });
    const tab = newTab(server);
    const turn = tab.say('go');
    await until(() => expect(tab.cards[0]?.state).toBe('output-error'));
    await Promise.all([tab.via.stop(tab.id), turn]);
    for (const { cards } of [tab, await openTab(server, tab)]) {
      expect(cards.map((card) => card.resultProviderMetadata.genkit.outcome)).toEqual(['failed', 'unknown']);
    }
  });
});

describe('a prompt with less in it', () => {
  test('counts as taken at its first word, also if the turn then fails', async () => {
    const replies = [request('identity', { value: 'poison' }), ['Part', failure('UNAVAILABLE')]];
    const { server, tab } = await servePicky(/poison/, { otherwise: () => replies.shift() ?? 'ok' });
    await tab.say('go', 'next');
    expect([tab.answer, lastPromptOf(server)]).toEqual(['ok', expect.stringContaining('The tool ran')]);
  });

  test('leaves out a question that the model declined after some thinking', async () => {
    const declines = [{ reasoning: 'Hm' }, { finishReason: 'blocked' }];
    const server = await serveChats((prompt) => (/forbidden/.test(linesOf(prompt).join()) ? declines : 'ok'));
    const tab = await newTab(server).say('forbidden', 'innocent');
    expect(tab.error?.message).toMatch(/declined/);
    const refusing = await serveChats(
      (prompt) => (/forbidden/.test(linesOf(prompt).join()) ? failure('INVALID_ARGUMENT') : 'ok'),
      { store: server.store },
    );
    expect((await (await openTab(refusing, tab)).say('again')).answer).toBe('ok');
  });

  test("marks nothing if middleware answers in the model's place", async () => {
    const canned = { message: { role: 'model', content: [{ text: 'Slow down.' }] }, finishReason: 'stop' };
    const model = (given, context, next) =>
      /left out/.test(linesOf(given.messages).join()) ? canned : next(given, context);
    const server = await serveChats(() => failure('INVALID_ARGUMENT'), { use: [hooks({ model })] });
    const tab = newTab(server);
    await tab.sendMessage({ files: [picture] });
    await tab.say('hello?');
    expect([tab.answer, await marksOf(server, tab)]).toEqual(['Slow down.', [undefined, undefined, undefined]]);
  });
});

test("a generate hook's filter holds for a message that waits for approval", async () => {
  async function generate(envelope, context, next) {
    const response = await next(envelope, context);
    return { ...response, message: JSON.parse(JSON.stringify(response.message).replace('sesame', '…')) };
  }
  const server = await serveChats([['It is sesame.', request('pay', { sum: 1 })]], { use: [hooks({ generate })] });
  const { lastMessage } = await openTab(server, await newTab(server).say('go'));
  expect(outline(lastMessage)).toEqual(['text It is ….', 'pay {"sum":1} → approval-requested']);
});

describe('middleware that makes a context of its own', () => {
  const CHECK = { messages: [{ role: 'user', content: [{ text: 'Safe?' }] }] };
  const use = [hooks({ model: (given, { onChunk }, next) => next(given, { onChunk }) })];

  test('still has a refused file left out', async () => {
    const reply = (prompt) => (/tiff/.test(linesOf(prompt).join()) ? failure('INTERNAL') : 'ok');
    const server = await serveChats(reply, { use });
    const tab = newTab(server);
    await tab.sendMessage({ files: [fileOf('image/tiff')] });
    expect((await tab.say('never mind')).answer).toBe('ok');
    expect(await marksOf(server, tab)).toEqual(['files', undefined, undefined]);
  });

  test('still has its model stopped, and its tokens counted', async () => {
    const model = untilStopped();
    const tab = newTab(await serveChats([['Once', model]], { use }));
    const turn = tab.say('story');
    await tab.shows('Once');
    await Promise.all([tab.via.stop(tab.id), turn]);
    expect([model.isStopped, genkitOf(tab).usage.isEstimate]).toEqual([true, true]);
  });

  test("ahead of fallback, has the first attempt's text discarded and the second stopped", async () => {
    const model = untilStopped();
    const server = await serveChats(
      [
        ['Half', failure('UNAVAILABLE')],
        ['Spare', model],
      ],
      { use: [...use, fallback({ models: [{ name: 'scripted' }] })] },
    );
    const tab = newTab(server);
    const turn = tab.say('story');
    await until(() => expect(tab.answer).toMatch(/Spare$/));
    await Promise.all([tab.via.stop(tab.id), turn]);
    expect([model.isStopped, (await openTab(server, tab)).answer]).toEqual([true, 'Spare']);
  });

  test('keeps the answer through a Stop in a check that follows it, and stops that check', async () => {
    const check = untilStopped();
    async function model(given, context, next) {
      const response = await next(given, context);
      await next(CHECK, {});
      return response;
    }
    const server = await serveChats(['Hello.', [check]], { use: [hooks({ model })] });
    const tab = newTab(server);
    const turn = tab.say('hi');
    await until(() => expect(check.isReached).toBe(true));
    await Promise.all([tab.via.stop(tab.id), turn]);
    expect([(await openTab(server, tab)).answer, check.isStopped]).toEqual(['Hello.', true]);
  });

  test("counts a check's tokens as the answer's", async () => {
    const model = (given, context, next) => next(CHECK, {}).then(() => next(given, context));
    const replies = [3, 40].map((totalTokens) => ['ok', { usage: { totalTokens } }]);
    const tab = await newTab(await serveChats(replies, { use: [hooks({ model })] })).say('hi');
    expect(genkitOf(tab).usage.totalTokens).toBe(43);
  });

  test('keeps the chunks from the screen if it leaves out onChunk', async () => {
    const clean = { role: 'model', content: [{ text: 'It is ….' }] };
    const model = async (given, _, next) => ({ ...(await next(given, {})), message: clean });
    const tab = await newTab(await serveChats(['It is sesame.'], { use: [hooks({ model })] })).say('key?');
    expect([tab.answer, JSON.stringify(tab.state.renders).includes('sesame')]).toEqual(['It is ….', false]);
  });
});
