// `chats.write`, and documents that grow.
import { describe, expect, test } from 'vitest';
import { hold, request, require, viaJson } from '../support/agent';
import { until } from '../support/chat';
import { asking, expectReloadToMatch, failure, picture, post, twoInstances, wiretap } from '../support/chat-requests';
import { newTab, openTab, serveChats, serveHandler, untilStopped } from '../support/chat-server';
import { openHook } from '../support/hook-page';

const { retry } = require('@genkit-ai/middleware');
const note = (data, id?) => ({ type: 'data-note', data, ...(id && { id }) });
const hooks = (given) => ({ name: crypto.randomUUID(), instantiate: () => given });
const partsOf = ({ parts }) =>
  parts.flatMap(({ type, text, data, title }) => (type === 'step-start' ? [] : (text ?? data ?? title ?? type)));

/** `tool` runs as the tool `identity` starts, and `model` is middleware. Both get `write` first. */
async function serveWriting(script, { tool, model, ...options }) {
  const write = (part) => server.chats.write(part);
  const server = await serveChats(script, {
    use: model ? [hooks({ model: (...given) => model(write, ...given) })] : [],
    ...options,
    agent: { beforeTool: (_name, input, context) => tool?.(write, input, context), ...options.agent },
  });
  return { server, tab: newTab(server) };
}

describe('a write', () => {
  test('shows at once, is replaced in its place from any later step, and never reaches the model', async () => {
    const pause = hold();
    async function tool(write, { value }) {
      write(note(`progress ${value}`, 'job'));
      write(note(`log ${value}`));
      write({ type: 'data-toast', data: 'toast', transient: true });
      await pause();
    }
    const script = [['One.', request('identity', { value: 1 })], request('identity', { value: 2 }), 'Done.', 'Bye.'];
    const { server, tab } = await serveWriting(script, { tool });
    const turn = tab.say('go');
    await until(() => expect(partsOf(tab.lastMessage)).toEqual(['One.', 'tool-identity', 'progress 1', 'log 1']));
    pause.release();
    await turn;
    expect(partsOf(tab.lastMessage)).toEqual([
      'One.',
      'tool-identity',
      'progress 2',
      'log 1',
      'tool-identity',
      'log 2',
      'Done.',
    ]);
    await tab.say('thanks');
    expect([tab.dataOf('data-toast'), /progress|log \d|toast/.test(JSON.stringify(server.prompts))]).toEqual([
      ['toast', 'toast'],
      false,
    ]);
    await expectReloadToMatch(server, tab);
  });

  test("keeps its place before, inside and after the model's message, whatever clientTransform drops", async () => {
    async function model(write, given, context, next) {
      write({ type: 'source-url', sourceId: 'a', url: 'https://example.com', title: 'before' });
      const onChunk = (chunk) => context.onChunk(chunk) ?? (chunk.content[0].reasoning && write(note('inside')));
      const response = await next(given, { ...context, onChunk });
      write(note('after'));
      write({ type: 'message-metadata', messageMetadata: { cost: 2, genkit: { stopped: true } } });
      return response;
    }
    const clientTransform = {
      chunk: (chunk) => (/before|inside|after/.test(JSON.stringify(chunk)) ? undefined : chunk),
    };
    const { server, tab } = await serveWriting([[{ reasoning: 'Hm' }, 'Ten ', 'euros.']], {
      model,
      agent: { clientTransform },
    });
    const { lastMessage } = await tab.say('go');
    expect(partsOf(lastMessage)).toEqual(['before', 'Hm', 'inside', 'Ten euros.', 'after']);
    expect([lastMessage.metadata.cost, lastMessage.metadata.genkit.stopped]).toEqual([2, undefined]);
    await expectReloadToMatch(server, tab);
  });

  test('stays if the model then fails before a word, and the answer can go on', async () => {
    const model = (write, given, context, next) => write(note('searched', 'search')) ?? next(given, context);
    const { server, tab } = await serveWriting([failure('UNAVAILABLE'), 'Found.'], { model });
    await tab.say('go');
    await expectReloadToMatch(server, tab);
    await tab.sendMessage();
    expect([partsOf(tab.lastMessage), server.prompts[1].length]).toEqual([['searched', 'Found.'], 1]);
    await expectReloadToMatch(server, tab);
  });

  test('outlives an attempt that middleware gives up', async () => {
    const write = () => server.chats.write(note('kept', 'one'));
    const server = await serveChats([['Half', write, failure('UNAVAILABLE')], 'Whole.'], {
      use: [retry({ initialDelayMs: 1, noJitter: true })],
    });
    const page = await (await openHook(server)).say('go');
    expect(partsOf(page.messages[1])).toEqual(['kept', 'Whole.']);
  });

  test('is shown once to a page that loads in the middle of an approved tool, and stays after a Stop', async () => {
    const tool = (write, _, context) => write(note('receipt')) ?? untilStopped()(context);
    const { server, tab } = await serveWriting([request('pay', {})], { tool, heartbeatMs: 20 });
    await tab.say('go');
    const approving = tab.decide(tab.cards[0], { approved: true });
    await until(async () =>
      expect(JSON.stringify(await server.store.getSnapshot({ sessionId: tab.id }))).toContain('receipt'),
    );
    const other = await openTab(server, tab);
    const joining = other.resumeStream();
    await until(() => expect(partsOf(other.lastMessage)).toContain('receipt'));
    await Promise.all([tab.via.stop(tab.id), approving, joining]);
    for (const { lastMessage } of [tab, other, await openTab(server, tab)]) {
      expect(partsOf(lastMessage)).toEqual(['tool-pay', 'receipt']);
    }
  });

  test("is in its place in the stream of another instance's takeover", async () => {
    const stuck = hold();
    const script = [
      ['One.', request('identity', {})],
      ['Never', stuck],
    ];
    const beforeTool = () => first.chats.write(note('kept'));
    const [first, second] = await twoInstances([script, ['Two.']], {
      recovery: true,
      heartbeatMs: 20,
      agent: { beforeTool },
    });
    const tab = newTab(first);
    void tab.say('go');
    await stuck.reached;
    await first.chats.drain({ timeoutMs: 0 });
    const other = await openTab(second, tab);
    await other.resumeStream();
    expect(partsOf(other.lastMessage)).toEqual(['One.', 'tool-identity', 'kept', 'Two.']);
    await expectReloadToMatch(second, other);
  });

  test('from a custom agent without a model is where a reload has it', async () => {
    const { ai, chats } = await serveChats([]);
    const agent = ai.defineCustomAgent({ name: 'plain', store: chats.store }, async (session, { sendChunk }) => {
      await session.run(async () => {
        sendChunk({ modelChunk: { content: [{ text: 'Hello.' }] } });
        chats.write(note('card'));
      });
      return {};
    });
    const server = await serveHandler(chats.handler(agent));
    const tab = await newTab(server).say('go');
    expect(partsOf(tab.lastMessage)).toEqual(['Hello.', 'card']);
    await expectReloadToMatch(server, tab);
  });

  test('is dropped in a probe and in a summary', async () => {
    const model = (write, given, context, next) => write(note('asked')) ?? next(given, context);
    const script = [
      'ok',
      failure('UNKNOWN'),
      'probe',
      'Back.',
      failure('INVALID_ARGUMENT', 'The prompt is too long'),
      'Notes',
      'Short.',
    ];
    const { tab } = await serveWriting(script, { model });
    await tab.sendMessage({ files: [picture] });
    await tab.say('well?', 'and?');
    expect([tab.messages[3], tab.messages[5]].map(partsOf)).toEqual([
      ['asked', 'asked', 'Back.'],
      ['asked', 'asked', 'Short.'],
    ]);
  });

  test('of a file gives the hook its name, and a later tool its bytes', async () => {
    const read = [];
    async function tool(write) {
      write({ type: 'file', url: 'data:text/csv,SECRET', mediaType: 'text/csv', filename: 'a.csv' });
      const [file] = await server.chats.currentCall().files();
      read.push(file.filename, String(Buffer.from(await file.bytes())));
    }
    const { server } = await serveWriting([request('identity', {}), 'Done.'], { tool });
    const page = await (await openHook(server)).say('go');
    expect(page.messages[1].parts.find(({ type }) => type === 'file').filename).toBe('a.csv');
    expect([read, JSON.stringify(server.prompts).includes('SECRET')]).toEqual([['a.csv', 'SECRET'], false]);
  });

  test('of files has their names on the screen as the turn ends, with no load', async () => {
    const file = { type: 'file', url: 'data:text/csv,same', mediaType: 'text/csv' };
    const tool = (write) => [undefined, 'a.csv', 'b.csv'].forEach((filename) => void write({ ...file, filename }));
    const { server } = await serveWriting([request('identity', {}), 'Done.'], { tool });
    const noMoreLoads = (url, init) =>
      server.prompts.length > 0 && String(url).endsWith('/getSnapshot') ? new Promise(() => {}) : fetch(url, init);
    const page = await openHook(server, { config: { fetch: noMoreLoads } });
    page.send('go');
    await page.shows('go', 'Done.');
    await page.has({ status: 'ready' });
    const files = page.messages[1].parts.filter(({ type }) => type === 'file');
    expect(files.map(({ filename }) => filename)).toEqual([undefined, 'a.csv', 'b.csv']);
  });

  test.each([
    ["the library's own name", { type: 'data-custom', data: 1 }, /data-custom/],
    ['a text', { type: 'text', text: 'hi' }, /Expected file/],
    ['a BigInt', note(5n), /JSON/],
    ['a script', { type: 'source-url', sourceId: 'a', url: ' JavaScript:alert(1)' }, /script/],
    ['a malformed file', { type: 'file', url: 'data:;base64,$', mediaType: 'text/csv' }, /malformed/],
    ['too much', note('x'.repeat(5000)), /messageBytes/],
    ['too large a file', { type: 'file', url: `data:,${'x'.repeat(5000)}`, mediaType: 'text/csv' }, /fileBytes/],
  ])('of %s throws, and shows nothing', async (_, part, pattern) => {
    const limits = { messageBytes: 4000, fileBytes: 4000 };
    const { server, tab } = await serveWriting([request('identity', {}), 'Done.'], {
      tool: (write) => write(part),
      limits,
    });
    expect([partsOf((await tab.say('go')).lastMessage), server.errors[0]?.message ?? tab.cards[0].errorText]).toEqual([
      ['tool-identity', 'Done.'],
      expect.stringMatching(pattern),
    ]);
  });

  test('throws outside a turn', async () => {
    const { chats } = await serveChats([]);
    expect(() => chats.write(note(1))).toThrow(/in a turn/);
  });
});

describe('a document', () => {
  async function serveVersions(versions) {
    const compose = (ai) => async () => {
      for (const version of versions) {
        ai.currentSession().addArtifacts([version]);
      }
    };
    const moreTools = (ai) => [ai.defineTool({ name: 'compose', description: '' }, compose(ai))];
    return serveChats([request('compose', {}), 'Done.'], { agent: { moreTools } });
  }
  const doc = (...texts) => ({
    name: 'a.md',
    parts: texts.map((text) => ({ text })),
    metadata: { count: texts.join().length },
  });

  test('that grows word by word costs its length, and one fingerprint', async () => {
    const versions = Array.from({ length: 400 }, (_, count) => doc('wonderful '.repeat(count + 1)));
    const { fetch, heard } = wiretap();
    const tab = await newTab(await serveVersions(versions), { fetch }).say('go');
    expect([tab.dataOf('data-artifact').slice(0, 400), tab.lastMessage.metadata.genkit.artifacts.length]).toEqual([
      versions,
      1,
    ]);
    expect((await heard()).length).toBeLessThan(70_000);
  });

  test("arrives whole at each change, and Genkit's own client ends with all of it", async () => {
    const versions = [doc(), doc('A'), doc('A \ud83d'), doc('A 😀', 'B'), doc('A 😀!', 'B'), doc('C'), doc('C, D')];
    const tab = await newTab(await serveVersions(versions)).say('go');
    expect(viaJson(tab.dataOf('data-artifact').slice(0, 7))).toEqual(versions);
    const { text } = await post(await serveVersions(versions), asking('go'));
    expect(JSON.parse(text.match(/{"message":{"artifact".*/g).at(-1)).message.artifact).toEqual(versions.at(-1));
  });
});
