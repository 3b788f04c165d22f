import * as sdk from 'ai';
import { toGenerateOptions, toUIMessageStream } from 'genkit-chat-transport';
import { describe, expect, test, vi } from 'vitest';
import { defineAgent, hold, linesOf, request, serveAgent } from '../../support/agent';
import { chunksOf, outline, TestChat, until, userSays } from '../../support/chat';

/** The SDK's own transport, in front of a route of a few lines. */
async function chatOverGenerate(script, options?, init?) {
  const server = await serveAgent(script);
  const { ai, model, tools } = server;
  server.app.post('/chat', ({ body: { messages } }, response) => {
    const source = ai.generateStream({ model, tools, ...toGenerateOptions(messages) });
    sdk.pipeUIMessageStreamToResponse({
      response,
      stream: toUIMessageStream(source, { originalMessages: messages, ...options }),
    });
  });
  return {
    server,
    chat: new TestChat({ transport: new sdk.DefaultChatTransport({ api: `${server.origin}/chat` }), ...init }),
  };
}

describe('generateStream', () => {
  test('streams tools and usage, and gets a valid history back with its signatures', async () => {
    const signed = { ...request('identity', { value: 1 }), metadata: { thoughtSignature: 'sig' } };
    const { server, chat } = await chatOverGenerate([['Look.', signed], 'a1', 'a2']);
    await chat.say('q1', 'q2');
    expect(outline(chat.messages[1])).toEqual(['text Look.', 'identity {"value":1} → 1', 'text a1']);
    expect(chat.lastMessage.metadata.genkit.usage).toEqual({ inputTokens: 3, outputTokens: 5 });
    expect(linesOf(server.prompts[2])).toEqual([
      'user: q1',
      'model: Look. | identity()',
      'tool: 1',
      'model: a1',
      'user: q2',
    ]);
    expect(server.prompts[2][1].content[1]).toEqual(signed);
  });

  test.each([
    ['by itself', true],
    ['on an empty message', false],
  ])('resumes approvals, a denial and an answer %s', async (_, autoSend) => {
    const calls = [
      request('identity', { value: 'ran' }),
      request('question', {}),
      request('pay', { sum: 1 }, 'a'),
      request('pay', { sum: 2 }, 'b'),
    ];
    const { server, chat } = await chatOverGenerate([calls, 'Done.'], { needsApproval: ['pay'] }, { autoSend });
    await chat.say('go');
    await chat.respond(chat.cards[1], { output: 'yes' });
    await chat.decide(chat.cards[2], { approved: true });
    await chat.decide(chat.cards[3], { approved: false });
    if (!autoSend) {
      await chat.say('');
    }
    expect(chat.cards.map(({ state }) => state)).toEqual([...Array(3).fill('output-available'), 'output-denied']);
    expect(chat.lines[1]).toBe('assistant: Done.');
    expect(chat.cards[2].output.paid).toBe(1);
    expect(server.ran()).toEqual(['identity', 'pay']);
  });

  test('retries a failed resume without running the tool again', async () => {
    const pause = hold();
    const { server, chat } = await chatOverGenerate(
      [request('pay', { sum: 1 }), ['Pa', pause, new Error('busy')], 'Paid.'],
      { needsApproval: ['pay'] },
    );
    await chat.say('go');
    await chat.addToolApprovalResponse({ id: chat.cards[0].approval.id, approved: true });
    await chat.shows('Pa');
    pause.release();
    await chat.settled();
    await chat.sendMessage();
    expect(chat.status).toBe('ready');
    expect(server.ran()).toEqual(['pay']);
    expect(server.prompts[2]).toHaveLength(3);
  });

  test.each([
    ['a question', [], ['user: go']],
    [
      'a resume whose next tool had run',
      [request('question', {}), request('identity', { value: 2 })],
      ['user: go', 'model: question()', 'tool: 1', 'model: identity()', 'tool: 2'],
    ],
  ])('retries %s without the text that it failed in', async (_, steps, prompt) => {
    const pause = hold();
    const { server, chat } = await chatOverGenerate([...steps, ['Hm', pause, new Error('busy')], 'ok']);
    const turn = chat.say('go').then(() => steps.length && chat.respond(chat.cards[0], { output: 1 }));
    await chat.shows('Hm');
    pause.release();
    await turn;
    await chat.sendMessage();
    expect(chat.status).toBe('ready');
    expect(linesOf(server.prompts.at(-1))).toEqual(prompt);
  });

  test('skips a call that the user typed past', async () => {
    const { server, chat } = await chatOverGenerate([request('pay', {}), 'ok']);
    await chat.say('pay', 'no');
    expect(linesOf(server.prompts[1])).toEqual([
      'user: pay',
      'model: pay()',
      expect.stringMatching(/^tool: .*skipped/),
      'user: no',
    ]);
  });

  test.each([
    [undefined, 'An error occurred.'],
    [() => {}, 'An error occurred.'],
    [(error) => JSON.parse(error.message), 'An error occurred.'],
    [(error) => error.message, 'password=1'],
  ])('masks an error unless onError returns its text, case %#', async (onError, shown) => {
    const pause = hold();
    const { chat } = await chatOverGenerate([[request('identity', {}), pause, new Error('password=1')]], { onError });
    const turn = chat.say('go');
    await until(() => expect(chat.cards).toHaveLength(1));
    pause.release();
    await turn;
    expect(chat.error.message).toEqual(shown);
    expect(chat.cards[0].errorText).toEqual(shown);
  });

  test('leaves out reasoning whose signature Anthropic did not stream', () => {
    const reasoning = (thoughtSignature) => ({
      type: 'reasoning',
      text: 'hm',
      providerMetadata: { genkit: { thoughtSignature } },
    });
    const { messages } = toGenerateOptions([
      userSays('q'),
      { id: 'a', role: 'assistant', parts: [reasoning(''), reasoning('s')] },
      userSays('q'),
    ]);
    expect(messages[1].content).toEqual([{ reasoning: 'hm', metadata: { thoughtSignature: 's' } }]);
  });

  test('names what is wrong with the messages', () => {
    expect(() => toGenerateOptions([])).toThrow(/No user message/);
    expect(() => toGenerateOptions(undefined)).toThrow(/list of UI messages/);
    expect(() => toGenerateOptions([{ role: 'user', content: 'hi' }])).toThrow(/list of UI messages/);
  });
});

describe('a flow', () => {
  test.each([
    ['strings', ['a', 'b'], 'ab', ['text ab']],
    ['nothing', [], 'whole', ['text whole']],
    [
      'model chunks',
      [{ content: [{ reasoning: 'hm' }] }, { content: [{ text: 'a' }] }],
      { score: 1 },
      ['reasoning hm', 'text a'],
    ],
    ['objects', [{ step: 1 }], undefined, ['data-genkit {"data":{"step":1}}']],
    ['nothing, and returns an object', [], { score: 1 }, ['data-genkit {"data":{"score":1}}']],
  ])('that streams %s', async (_, chunks, output, expected) => {
    const flow = defineAgent([]).ai.defineFlow('flow', async (_input, { sendChunk }) => {
      for (const chunk of chunks) {
        sendChunk(chunk);
      }
      return output;
    });
    let message;
    for await (message of sdk.readUIMessageStream({ stream: toUIMessageStream(flow.stream()) })) {
    }
    expect(outline(message)).toEqual(expected);
  });

  test('that throws is reported once', async () => {
    const flow = defineAgent([]).ai.defineFlow('flow', () => Promise.reject(new Error('secret')));
    const onError = vi.fn();
    expect(await chunksOf(toUIMessageStream(flow.stream(), { onError }))).toMatchObject([
      { type: 'start' },
      { errorText: 'An error occurred.' },
      { type: 'finish' },
    ]);
    expect(onError).toHaveBeenCalledOnce();
  });

  test('is no longer read after a cancel, even one that never waits', async () => {
    const closed = hold();
    let read = 0;
    async function* endless() {
      try {
        while (read < 100_000) {
          yield `${read++}`;
        }
      } finally {
        closed();
      }
    }
    for await (const _ of toUIMessageStream({ stream: endless(), output: new Promise(() => {}) })) {
      break;
    }
    await closed.reached;
    expect(read).toBeLessThan(100);
  });
});
