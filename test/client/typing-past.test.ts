import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { hold, linesOf, request, responsesIn, serveAgent } from '../support/agent';
import { chatWith, expectRestoreToEqualScreen, outline, reload } from '../support/chat';

const file = { type: 'file', filename: 'scan.png', mediaType: 'image/png', url: 'data:image/png;base64,AAAA' };
const approvals = { needsApproval: ['pay'] };

describe('typing past an open call', () => {
  test('skips it in one request, and never restarts it', async () => {
    const server = await serveAgent([[request('identity', { value: 7 }), request('pay', { sum: 1 })], 'ok']);
    const chat = await chatWith(server, approvals, { autoSend: false }).say('pay');
    await chat.decide(chat.cards[1], { approved: true });
    await chat.say('wait, no');
    expect(responsesIn(server.prompts[1])).toMatchObject([
      { output: 7 },
      { output: { skipped: true, userMessage: 'wait, no' } },
    ]);
    expect(server.ran()).toEqual(['identity']);
    expect(server.turns).toHaveLength(2);
    expect(outline(chat.lastMessage)).toEqual(['text ok']);
    const { cards } = await reload(server, chat, approvals);
    expect(cards.map(({ state, callProviderMetadata }) => [state, callProviderMetadata?.genkit.skipped])).toEqual([
      ['output-available', undefined],
      ['approval-requested', true],
    ]);
  });

  test('closes the call for good', async () => {
    const server = await serveAgent([request('pay', { sum: 1 }), 'ok']);
    const chat = await chatWith(server, approvals).say('pay', 'no');
    await chat.decide(chat.cards[0], { approved: true });
    await chat.sendMessage();
    expect(chat.error.message).toBe('FAILED_PRECONDITION: A later message has skipped this call.');
    expect(server.ran()).toEqual([]);
  });

  test('with a file takes an unseen turn, or two, and the file arrives as media', async () => {
    const server = await serveAgent([request('question', {}), request('question', {}), 'unseen', 'A scan.']);
    const chat = await chatWith(server).say('go');
    await chat.sendMessage({ text: 'this', files: [file] });
    expect(linesOf(server.prompts[3]).at(-1)).toBe('user: image/png | this');
    expect(chat.lines).toEqual(['user: go', 'assistant: ', 'user: this', 'assistant: A scan.']);
    await expectRestoreToEqualScreen(server, chat);
  });

  test('with a file gives up on a model that only interrupts', async () => {
    const server = await serveAgent(() => request('question', {}));
    const chat = await chatWith(server).say('go');
    await chat.sendMessage({ files: [file] });
    expect(chat.error.message).toBe('ABORTED: Answer the call before you send a file.');
    expect(server.turns).toHaveLength(4);
  });

  test('after a stopped continuation tells the model the result on the screen', async () => {
    const pause = hold();
    const server = await serveAgent([request('pay', { sum: 1 }), ['Pa', pause], 'ok']);
    const chat = await chatWith(server, approvals).say('pay');
    await chat.addToolApprovalResponse({ id: chat.cards[0].approval.id, approved: true });
    await chat.shows('Pa');
    await chat.stop();
    pause.release();
    await sleep(20);
    await chat.say('and now?');
    expect(responsesIn(server.prompts[2])).toMatchObject([
      { output: { result: { paid: 1 }, userMessage: 'and now?' } },
    ]);
    expect(server.ran()).toEqual(['pay']);
  });
});
