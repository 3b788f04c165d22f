import { describe, expect, test, vi } from 'vitest';
import { hold, request, require, responsesIn, serveAgent } from '../support/agent';
import { chatWith, expectRestoreToEqualScreen, reload, until } from '../support/chat';

const { toolApproval } = require('@genkit-ai/middleware');
const approvals = { needsApproval: ['pay'] };
const outputsIn = (prompt) => responsesIn(prompt).map(({ output }) => output);

describe('approval', () => {
  test("runs a tool once under Genkit's middleware, and stays away from onToolCall", async () => {
    const server = await serveAgent([request('forecast', { city: 'Rome' }), 'Warm.'], {
      use: [toolApproval({ approved: [] })],
    });
    const needsApproval = vi.fn(() => true);
    const onToolCall = vi.fn();
    const chat = await chatWith(server, { needsApproval }, { onToolCall }).say('go');
    expect(needsApproval).toHaveBeenCalledWith({
      toolName: 'forecast',
      input: { city: 'Rome' },
      interrupt: { message: expect.any(String) },
    });
    expect(chat.cards).toMatchObject([
      { state: 'approval-requested', providerExecuted: false, input: { city: 'Rome' } },
    ]);
    await chat.decide(chat.cards[0], { approved: true });
    expect(chat.state.renders.flatMap(({ parts }) => parts.map(({ state }) => state))).toContain('approval-responded');
    expect(chat.cards[0].output.degrees).toBe(4);
    expect(server.ran()).toEqual(['forecast']);
    expect(onToolCall.mock.calls).toEqual([]);
    await expectRestoreToEqualScreen(server, chat, { needsApproval });
  });

  test.each([[undefined], [null], [{}]])(
    'of a call whose input is %j shows {}, and restarts after a reload',
    async (input) => {
      const server = await serveAgent([request('identity', input), 'ok'], { use: [toolApproval({ approved: [] })] });
      const config = { needsApproval: ['identity'] };
      const before = await chatWith(server, config).say('go');
      expect(before.cards[0].input).toEqual({});
      for (const chat of [before, await reload(server, before, config)]) {
        await chat.decide(chat.cards[0], { approved: true });
        expect(server.turns.at(-1).data.resume.restart[0].toolRequest.input).toEqual(input);
      }
      expect(server.ran()).toEqual(['identity']);
    },
  );

  test.each([
    ['bank/wire', 'approval-requested'],
    ['wire', 'approval-requested'],
    ['bank', 'input-available'],
  ])('by the name %s leaves a call to bank/wire as %s', async (name, state) => {
    const moreTools = (ai) => [ai.defineInterrupt({ name: 'bank/wire', description: 'wire' })];
    const server = await serveAgent([request('wire', {})], { moreTools });
    const chat = await chatWith(server, { needsApproval: [name] }).say('go');
    expect(chat.cards[0].state).toBe(state);
  });

  test('that is denied runs nothing, and tells the model why', async () => {
    const server = await serveAgent([request('pay', { sum: 9 }), 'Fine.']);
    const chat = await chatWith(server, approvals).say('go');
    await chat.decide(chat.cards[0], { approved: false, reason: 'too much' });
    expect(chat.cards[0].state).toBe('output-denied');
    expect(server.ran()).toEqual([]);
    expect(outputsIn(server.prompts[1])).toMatchObject([{ denied: true, reason: 'too much' }]);
    await expectRestoreToEqualScreen(server, chat, approvals);
  });
});

describe('a failed resume can be retried', () => {
  async function approved(replies, options?, config?) {
    const server = await serveAgent([request('pay', { sum: 9 }), ...replies], options);
    const chat = await chatWith(server, { ...approvals, ...config }).say('go');
    await chat.addToolApprovalResponse({ id: chat.cards[0].approval.id, approved: true });
    return { server, chat };
  }

  test('with the result that had arrived', async () => {
    const pause = hold();
    const { server, chat } = await approved([[pause, new Error('busy')], 'Paid.']);
    await until(() => expect(chat.cards[0].state).toBe('output-available'));
    pause.release();
    await chat.settled();
    await chat.sendMessage();
    expect(chat.answer).toBe('Paid.');
    expect(server.ran()).toEqual(['pay']);
    expect(outputsIn(server.prompts[2])).toEqual([chat.cards[0].output]);
  });

  test('as a restart, when the server had refused it', async () => {
    let count = 0;
    const fetch = (...args) => (++count === 2 ? new Response('', { status: 503 }) : globalThis.fetch(...args));
    const { server, chat } = await approved(['Paid.'], {}, { fetch });
    await chat.settled();
    expect(chat.status).toBe('error');
    expect(chat.cards[0].state).toBe('approval-responded');
    await chat.sendMessage();
    expect(chat.answer).toBe('Paid.');
    expect(server.ran()).toEqual(['pay']);
  });

  test.each([502, 504])('with an unknown outcome, when a gateway gave up with %i', async (status) => {
    let count = 0;
    const fetch = (...args) => (++count === 2 ? new Response('', { status }) : globalThis.fetch(...args));
    const { server, chat } = await approved(['Let me check.'], {}, { fetch });
    await chat.settled();
    await chat.sendMessage();
    expect(chat.cards[0].state).toBe('output-error');
    expect(chat.answer).toBe('Let me check.');
    expect(server.ran()).toEqual([]);
  });

  test('with an unknown outcome, when the restart was never answered', async () => {
    const beforeTool = vi.fn(() => Promise.reject(new Error('the bank hung up')));
    const { server, chat } = await approved(['Let me check.'], { beforeTool });
    await chat.settled();
    expect(chat.cards).toMatchObject([
      { state: 'output-error', errorText: expect.stringContaining('outcome is unknown') },
    ]);
    await chat.sendMessage();
    expect(beforeTool).toHaveBeenCalledOnce();
    expect(outputsIn(server.prompts[1])).toEqual([{ error: chat.cards[0].errorText }]);
  });

  test('with an unknown outcome, when it was stopped while the tool ran', async () => {
    const beforeTool = vi.fn(hold());
    const { server, chat } = await approved(['Let me check.'], { beforeTool });
    await until(() => expect(beforeTool).toHaveBeenCalled());
    await chat.stop();
    await chat.sendMessage();
    expect(beforeTool).toHaveBeenCalledOnce();
    expect(chat.cards[0].state).toBe('output-error');
    expect(outputsIn(server.prompts[1])).toEqual([{ error: expect.stringContaining('outcome is unknown') }]);
  });
});
