import { expect, test } from 'vitest';
import { outline } from '../../support/chat';
import { expectReloadToMatch, genkitOf } from '../../support/chat-requests';
import { newTab, serveChats } from '../../support/chat-server';
import { anthropic, gemini } from '../../support/vendors';

test("Genkit's Gemini plugin gets its signature back, and each of two calls its own answer", async () => {
  const call = (n) => ({ functionCall: { name: 'question', args: { n } } });
  const { bodies, ...agent } = await gemini([
    [{ text: 'Hm.', thought: true }, { text: 'Two things.' }, { ...call(1), thoughtSignature: 'sig' }, call(2)],
    [{ text: 'Than' }, { text: 'ks.' }],
  ]);
  const server = await serveChats([], { agent });
  const tab = await newTab(server).say('ask me');
  await tab.respond(tab.cards[1], { output: 'second' });
  await tab.respond(tab.cards[0], { output: 'first' });
  const [, model, results] = bodies[1].contents;
  expect(model.parts.find(({ functionCall }) => functionCall)).toEqual({ ...call(1), thoughtSignature: 'sig' });
  expect(results.parts.map(({ functionResponse }) => functionResponse.response.content)).toEqual(['first', 'second']);
  expect(tab.answer).toBe('Two things.Thanks.');
  await expectReloadToMatch(server, tab);
});

test("Genkit's Anthropic plugin shows a call's real input, and its tokens count", async () => {
  const { bodies, ...agent } = await anthropic([
    [{ text: 'Let me see.' }, { id: 'toolu_1', name: 'forecast', input: { city: 'Rome' } }],
    [{ text: 'Warm.' }],
  ]);
  const server = await serveChats([], { agent });
  const tab = await newTab(server).say('weather');
  expect(outline(tab.lastMessage)[1]).toBe('forecast {"city":"Rome"} → {"city":"Rome","degrees":4}');
  expect(bodies[1].messages[2].content[0].tool_use_id).toBe('toolu_1');
  expect(genkitOf(tab).usage).toMatchObject({ inputTokens: 2, outputTokens: 2 });
  await expectReloadToMatch(server, tab);
});
