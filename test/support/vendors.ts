import { text } from 'node:stream/consumers';
import { onTestFinished, vi } from 'vitest';
import { require } from './agent';
import { serve } from './http';

/** A local stand-in for a model vendor. Each reply is a list of its stream's events. */
async function serveVendor(replies, toFrame) {
  const bodies = [];
  const { origin } = await serve(async (request, response) => {
    const reply = replies[bodies.push(JSON.parse(await text(request))) - 1];
    response.writeHead(200, { 'content-type': 'text/event-stream' }).end(reply.map(toFrame).join(''));
  });
  return { origin, bodies };
}

/** Genkit's real Gemini plugin. Each reply is a list of Gemini parts, streamed one at a time. */
export async function gemini(replies) {
  const { googleAI } = require('@genkit-ai/google-genai');
  const { origin, bodies } = await serveVendor(replies, (part, index, parts) => {
    const finishReason = index === parts.length - 1 ? 'STOP' : undefined;
    return `data: ${JSON.stringify({ candidates: [{ index: 0, content: { role: 'model', parts: [part] }, finishReason }] })}\n\n`;
  });
  return { bodies, plugins: [googleAI({ apiKey: 'none', baseUrl: origin })], model: 'googleai/gemini-2.5-flash' };
}

/** Genkit's real Anthropic plugin. Each reply is a list of content blocks. */
export async function anthropic(replies) {
  const toFrame = (event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`;
  const { origin, bodies } = await serveVendor(replies.map(anthropicEvents), toFrame);
  vi.stubEnv('ANTHROPIC_BASE_URL', origin);
  onTestFinished(() => vi.unstubAllEnvs());
  return {
    bodies,
    plugins: [require('@genkit-ai/anthropic').anthropic({ apiKey: 'none' })],
    model: 'anthropic/claude-sonnet-4-5',
  };
}

function anthropicEvents(blocks) {
  const usage = { input_tokens: 1, output_tokens: 1 };
  const blockEvents = blocks.flatMap(({ text, input, ...call }, index) => [
    {
      type: 'content_block_start',
      index,
      content_block: text ? { type: 'text', text: '' } : { type: 'tool_use', ...call, input: {} },
    },
    {
      type: 'content_block_delta',
      index,
      delta: text ? { type: 'text_delta', text } : { type: 'input_json_delta', partial_json: JSON.stringify(input) },
    },
    { type: 'content_block_stop', index },
  ]);
  return [
    { type: 'message_start', message: { id: 'm', type: 'message', role: 'assistant', content: [], usage } },
    ...blockEvents,
    { type: 'message_delta', delta: { stop_reason: blocks.at(-1).text ? 'end_turn' : 'tool_use' }, usage },
    { type: 'message_stop' },
  ];
}
