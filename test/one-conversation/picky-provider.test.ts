// Random chats with a provider that has a window, refuses some files and has outages.
import fc from 'fast-check';
import { compactHistory } from 'genkit-chat-transport/server';
import { expect, test } from 'vitest';
import { linesOf, request } from '../support/agent';
import { textOf } from '../support/chat';
import { failure, picture } from '../support/chat-requests';
import { newTab, openTab, serveChats } from '../support/chat-server';

const WINDOW = 8000;
const SIZES = { short: 0, long: 2500, huge: 3 * WINDOW };
const FILE_ERRORS = {
  refused: () => failure('INVALID_ARGUMENT', 'Unsupported image.'),
  unexplained: () => failure('INVALID_ARGUMENT', 'Request contains an invalid argument.'),
  vague: () => new Error('Download failed.'),
};
const OUTAGES = ['UNKNOWN', 'INTERNAL', 'UNAVAILABLE'];

const fileFault = fc.constantFrom(...Object.keys(FILE_ERRORS));
const moves = fc.record({
  kind: fc.constantFrom('send', 'send', 'send', 'send', 'edit', 'reload'),
  size: fc.constantFrom('short', 'short', 'long', 'long', 'long', 'huge'),
  file: fc.oneof(fc.constantFrom(undefined, 'good', 'good'), fc.constantFrom(undefined, 'good'), fileFault),
  /** The pages that the model reads before it answers. */
  pages: fc.constantFrom(0, 0, 0, 2, 7),
  expires: fc.option(fileFault, { freq: 2 }),
  outage: fc.option(
    fc.record({ after: fc.nat(5), calls: fc.integer({ min: 1, max: 3 }), status: fc.constantFrom(...OUTAGES) }),
    { freq: 2 },
  ),
  pick: fc.nat(11),
});

/** What it says depends on the prompt alone, so a probe changes nothing. Each question holds a fact such as `<7>`. */
class Provider {
  /** By media type, how it fails over a file. */
  faults = new Map();
  outage = null;
  hadOutage = false;
  /** The latest prompt that it has answered. */
  lastText = '';

  reply = (prompt) => {
    const { outage } = this;
    if (outage && outage.after-- <= 0 && outage.calls-- > 0) {
      this.hadOutage = true;
      return failure(outage.status);
    }
    const fault = prompt
      .flatMap(({ content }) => content.map(({ media }) => this.faults.get(media?.contentType)))
      .find(Boolean);
    const text = linesOf(prompt).join('\n');
    if (fault || text.length > WINDOW) {
      return FILE_ERRORS[fault]?.() ?? failure('INVALID_ARGUMENT', 'The prompt is too long.');
    }
    if (text.includes('You keep the notes')) {
      return `Notes: ${[...new Set(text.match(/<\d+>/g))].join('')}`;
    }
    this.lastText = text;
    const pages = Number([...text.matchAll(/Read (\d+)/g)].at(-1)[1]);
    const page = (prompt.at(-1).content[0].toolResponse?.output.page ?? 0) + 1;
    return [page <= pages ? request('read', { page }) : 'Done.', { usage: {} }];
  };
}

class Conversation {
  provider = new Provider();
  count = 0;
  played = new Set();

  async start(use) {
    const read = async ({ page }) => ({ page, text: 'page '.repeat(300) });
    const moreTools = (ai) => [ai.defineTool({ name: 'read', description: '' }, read)];
    this.server = await serveChats(this.provider.reply, { use, agent: { moreTools } });
    this.tab = newTab(this.server);
    return this;
  }

  async play({ kind, size, file, pages, expires, outage, pick }) {
    const { provider } = this;
    if (kind === 'reload') {
      this.tab = await openTab(this.server, this.tab);
    }
    const { tab } = this;
    const questions = tab.messages.filter(({ role }) => role === 'user');
    const types = questions.flatMap(({ parts }) => parts.flatMap(({ mediaType }) => mediaType ?? []));
    if (expires && pick < types.length) {
      provider.faults.set(types[pick], expires);
    }
    const mediaType = `image/x-${this.count}`;
    if (file in FILE_ERRORS) {
      provider.faults.set(mediaType, file);
    }

    Object.assign(provider, { outage: outage && { ...outage }, hadOutage: false });
    await tab.sendMessage({
      text: `Read ${pages} <${this.count++}> ${'word '.repeat(SIZES[size] / 5)}`,
      files: file ? [{ ...picture, mediaType }] : [],
      messageId: kind === 'edit' ? questions[pick % questions.length]?.id : undefined,
    });
    provider.outage = null;
    if (tab.error && provider.hadOutage) {
      this.played.add('outage');
      await tab.sendMessage();
    }
    await this.check({ isSound: size !== 'huge' && !(file in FILE_ERRORS) });
  }

  async check({ isSound }) {
    const { tab, provider } = this;
    expect(tab.error?.message ?? tab.answer, 'just the sound questions are answered').toEqual(
      isSound ? 'Done.' : expect.stringMatching(/^[A-Z_]+: /),
    );
    const { messages, lines } = await openTab(this.server, tab);
    expect(lines, 'a reload equals the screen').toEqual(tab.lines);
    for (const { parts, metadata: { genkit: { refused, compacted } = {} } = {} } of messages) {
      const hasBadFile = parts.some(({ mediaType }) => provider.faults.has(mediaType));
      expect([undefined, hasBadFile && 'files'], 'only what the provider refuses is marked').toContain(refused);
      this.played.add(refused).add(compacted && 'summary');
    }
    if (isSound) {
      const facts = messages.flatMap((message) => textOf(message).match(/<\d+>/g) ?? []);
      expect([...new Set(provider.lastText.match(/<\d+>/g))], 'the model knows every question').toEqual(facts);
    }
  }
}

const numRuns = Number(process.env.SEQUENCES ?? 20);

test.each([
  ['with no compactHistory', []],
  ['with compactHistory', [compactHistory({ maxTokens: 1500 })]],
])('no window, file or outage ends a chat, %s', { timeout: 60_000 + numRuns * 5000 }, async (_, use) => {
  const played = [];
  async function playAll(sequence) {
    const conversation = await new Conversation().start(use);
    for (const move of sequence) {
      await conversation.play(move);
    }
    await conversation.server.close();
    played.push(...conversation.played);
  }
  await fc.assert(fc.asyncProperty(fc.array(moves, { minLength: 6, maxLength: 12 }), playAll), {
    seed: Number(process.env.SEED ?? 1),
    numRuns,
    endOnFailure: !process.env.SHRINK,
  });
  expect(played).toEqual(expect.arrayContaining(['outage', 'files', 'summary']));
});
