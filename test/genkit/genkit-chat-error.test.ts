import * as root from 'genkit-chat-transport';
import { GenkitChatError } from 'genkit-chat-transport/client';
import { expect, test, vi } from 'vitest';
import { chatWith } from '../support/chat';
import { serveBytes } from '../support/http';

async function errorFor(status, body) {
  const onError = vi.fn();
  await chatWith(await serveBytes(body, { status }), { onError }).say('hi');
  return onError.mock.calls[0][0];
}

test('the root entry has it', async () => {
  expect(await errorFor(500, '')).toBeInstanceOf(root.GenkitChatError);
});

test('no other error is one', () => {
  expect(new Error('plain')).not.toBeInstanceOf(GenkitChatError);
});

test('a log of it leaves out the details', async () => {
  const error = await errorFor(400, '{"status":"INVALID_ARGUMENT","message":"no","details":{"system":"secret"}}');
  expect(error.details).toEqual({ system: 'secret' });
  expect(JSON.parse(JSON.stringify(error))).toEqual({
    name: 'GenkitChatError',
    status: 'INVALID_ARGUMENT',
    httpStatus: 400,
  });
});

test.each([
  [418, 'UNKNOWN'],
  [429, 'RESOURCE_EXHAUSTED'],
  [500, 'INTERNAL'],
  [503, 'UNAVAILABLE'],
])('HTTP %i in plain text is %s, whatever the text says', async (httpStatus, status) => {
  expect((await errorFor(httpStatus, 'NOT_FOUND: a text')).status).toBe(status);
});

test('a long plain text is cut short', async () => {
  expect((await errorFor(500, 'x'.repeat(300))).message).toBe(`INTERNAL: HTTP 500 (${'x'.repeat(200)}).`);
});
