import { describe, expect, test } from 'vitest';
import { genkitBeta, hold, linesOf, request, responsesIn, serveAgent, stores } from '../support/agent';
import { chatWith, expectRestoreToEqualScreen } from '../support/chat';

const file = { type: 'file', filename: 'scan.png', mediaType: 'image/png', url: 'data:image/png;base64,AAAA' };

describe('on a plain store', () => {
  test('a redone first turn is appended for the model, and hidden from a restore', async () => {
    const server = await serveAgent(['bad', 'good']);
    const chat = await chatWith(server).say('q1');
    await chat.regenerate();
    expect(linesOf(server.prompts[1])).toEqual(['user: q1', 'model: bad', 'user: q1']);
    await expectRestoreToEqualScreen(server, chat);
  });

  test.each([[true], [false]])(
    'a redone turn closes the call that it leaves open (branching: %s)',
    async (branching) => {
      const server = await serveAgent([request('question', {}), 'good']);
      const chat = await chatWith(server, { branching }).say('q1');
      await chat.regenerate();
      expect(responsesIn(server.prompts[1])).toMatchObject([{ output: { skipped: true, userMessage: 'q1' } }]);
      await expectRestoreToEqualScreen(server, chat);
    },
  );

  test('branching: false never names a snapshot', async () => {
    const server = await serveAgent(['a1', request('question', {}), 'bad', 'good'], {
      store: stores.FileSessionStore({ rejectBranchingSessions: true }),
    });
    const chat = await chatWith(server, { branching: false }).say('q1', 'q2', 'q3');
    await chat.regenerate();
    expect(chat.answer).toBe('good');
    expect(server.turns.map(({ init }) => init)).toEqual(Array(4).fill({ sessionId: chat.id }));
  });

  test('a pruned snapshot falls back to the session, and the model runs once', async () => {
    const server = await serveAgent(['a1', 'a2', 'a3', 'new'], {
      store: stores.FileSessionStore({ maxPersistedChainLength: 1 }),
    });
    const chat = await chatWith(server).say('q1', 'q2', 'q3');
    await chat.sendMessage({ text: 'q2 edited', messageId: chat.messages[2].id });
    expect(server.prompts).toHaveLength(4);
    expect(server.turns.at(-1).init).toEqual({ sessionId: chat.id });
    await expectRestoreToEqualScreen(server, chat);
  });

  test("a model's own NOT_FOUND is not taken for a pruned snapshot", async () => {
    const server = await serveAgent([
      'a1',
      new genkitBeta.GenkitError({ status: 'NOT_FOUND', message: 'no such model' }),
    ]);
    const chat = await chatWith(server).say('q1', 'q2');
    expect(chat.error.message).toBe('NOT_FOUND: no such model');
    expect(server.turns).toHaveLength(2);
  });

  test('questions that failed or were stopped travel with the next', async () => {
    const pause = hold();
    const server = await serveAgent(['a1', new Error('busy'), ['Hm', pause], 'a4']);
    const chat = await chatWith(server).say('q1');
    await chat.sendMessage({ text: 'q2\n', files: [file], metadata: { n: 2 } });
    await chat.sayAndStop('q3', 'Hm');
    await chat.say('q4');
    expect(linesOf(server.prompts[3])).toEqual(['user: q1', 'model: a1', 'user: image/png | q2 | q3 | q4']);
    chat.messages = chat.messages.toSpliced(4, 1);
    await expectRestoreToEqualScreen(server, chat);
  });
});
