// Genkit's real provider plugins, each against a local mock that refuses what its provider documents as invalid.
import { createHash } from 'node:crypto';
import { json } from 'node:stream/consumers';
import { onTestFinished, vi } from 'vitest';
import { require } from './agent';
import { serve } from './http';

/** As a reply's last item: the vendor goes silent in the middle of the part before. */
export const SILENCE = { isSilence: true };

/**
 * A reply is an HTTP status, or a list of the vendor's parts that may end in `{ reason }` or `SILENCE`.
 * `faults` lists the rules that requests broke. A test may set `refuses` to a check of the request's text, which may give its reason.
 */
async function serveVendor(replies, faultsOf, eventsOf) {
  const vendor = { bodies: [], faults: [], refuses: () => false };
  const { origin } = await serve(async (request, response) => {
    const body = await json(request);
    const rules = { ...faultsOf(body), 'half a character': /\\ud[89a-f]/.test(JSON.stringify(body)) };
    const faults = Object.entries(rules).flatMap(([rule, isBroken]) => (isBroken ? rule : []));
    vendor.faults.push(...faults);
    const refusal = faults.join() || vendor.refuses(JSON.stringify(body));
    const reply = refusal ? 400 : replies[vendor.bodies.push(body) - 1];
    if (!Array.isArray(reply)) {
      const headers = { 'content-type': 'application/json', 'x-should-retry': 'false' };
      response
        .writeHead(reply ?? 500, headers)
        .end(JSON.stringify({ error: { code: reply, message: String(refusal) } }));
      return;
    }
    const { reason, isSilence } = reply.at(-1);
    const { start, end } = eventsOf(reason || isSilence ? reply.slice(0, -1) : reply, reason, body);
    const frames = [...start, ...(isSilence ? [] : end)].map(
      (event) => `${event.type ? `event: ${event.type}\n` : ''}data: ${JSON.stringify(event)}\n\n`,
    );
    response.writeHead(200, { 'content-type': 'text/event-stream' })[isSilence ? 'write' : 'end'](frames.join(''));
  });
  return Object.assign(vendor, { origin, lastBody: () => JSON.stringify(vendor.bodies.at(-1)) });
}

/** A part is one of Gemini's, or `{ groundingMetadata }`. The signatures that it accepts begin with `sig`. */
export async function gemini(replies) {
  function faultsOf({ contents }) {
    const countOf = (kind, content) => content?.parts.filter((part) => part[kind]).length ?? 0;
    const signatures = contents.flatMap(({ parts }) => parts.flatMap((part) => part.thoughtSignature ?? []));
    const thisTurn = contents.slice(
      contents.findLastIndex(({ role, parts }) => role === 'user' && !parts[0].functionResponse),
    );
    return {
      'arguments that are no object': contents.some(({ parts }) =>
        parts?.some(({ functionCall }) => functionCall && functionCall.args?.constructor !== Object),
      ),
      'an empty content': contents.some(({ parts }) => !parts?.length),
      "the model's turn at the end": contents.at(-1).role === 'model',
      'a call without a response': contents.some(
        (each, at) => countOf('functionCall', each) !== countOf('functionResponse', contents[at + 1]),
      ),
      "text among a response's files": contents.some(({ parts }) =>
        parts.some(({ functionResponse }) => functionResponse?.parts?.some((part) => 'text' in part)),
      ),
      'a foreign signature': signatures.some(
        (signature) => !/^(sig|skip_thought_signature_validator$)/.test(signature),
      ),
      'an unsigned call in this turn': thisTurn.some(({ parts }) => {
        const firstCall = parts.find((part) => part.functionCall);
        return firstCall && !firstCall.thoughtSignature;
      }),
    };
  }
  const vendor = await serveVendor(replies, faultsOf, (parts, finishReason = 'STOP') => ({
    start: parts.map((part) => ({
      candidates: [{ index: 0, ...(part.groundingMetadata ? part : { content: { role: 'model', parts: [part] } }) }],
    })),
    end: [{ candidates: [{ index: 0, finishReason }] }],
  }));
  const plugin = require('@genkit-ai/google-genai').googleAI({ apiKey: 'none', baseUrl: vendor.origin });
  return Object.assign(vendor, { plugin, model: 'googleai/gemini-2.5-flash' });
}

const blocksOf = (messages) => messages.flatMap(({ role, content }) => content.map((block) => [role, block]));
const signatureOver = (blocks) => createHash('sha256').update(JSON.stringify(blocks)).digest('base64');

/** A part is `{ thinking }` (first, and signed over the prompt), `{ text, citations }`, a whole `{ block }` or `{ id, name, input }`, where a text as input is raw JSON. */
export async function anthropic(replies) {
  function faultsOf({ messages }) {
    const blocks = blocksOf(messages);
    const ofType = (type, from = blocks) => from.flatMap(([, block]) => (block.type === type ? block : []));
    const idsOf = (type, message) =>
      ofType(type, blocksOf(message ? [message] : [])).map((block) => block.id ?? block.tool_use_id);
    const ids = ofType('tool_use').map(({ id }) => id);
    return {
      'an empty message': messages.some(({ content }) => content.length === 0),
      "the model's turn at the end": messages.at(-1).role !== 'user',
      'an input that is no object': ofType('tool_use').some(({ input }) => input?.constructor !== Object),
      'blank text': ofType('text').some(({ text }) => text.trim() === ''),
      'a bad or repeated id': new Set(ids.filter((id) => /^[\w-]+$/.test(id))).size < ids.length,
      'a call without a result': messages.some(
        (each, at) => `${idsOf('tool_use', each)}` !== `${idsOf('tool_result', messages[at + 1])}`,
      ),
      'thinking over another prefix': blocks.some(
        ([, { type, signature }], at) => type === 'thinking' && signature !== signatureOver(blocks.slice(0, at)),
      ),
    };
  }
  const vendor = await serveVendor(replies, faultsOf, anthropicEvents);
  // The plugin has no option for its address.
  vi.stubEnv('ANTHROPIC_BASE_URL', vendor.origin);
  onTestFinished(() => vi.unstubAllEnvs());
  const plugin = require('@genkit-ai/anthropic').anthropic({ apiKey: 'none' });
  return Object.assign(vendor, { plugin, model: 'anthropic/claude-sonnet-4-5' });
}

function anthropicEvents(parts, reason, { messages }) {
  function piecesOf({ block, thinking, text, citations = [], input, ...call }) {
    if (block) {
      return [block];
    }
    if (thinking !== undefined) {
      const signed = { type: 'signature_delta', signature: signatureOver(blocksOf(messages)) };
      return [{ type: 'thinking', thinking: '', signature: '' }, { type: 'thinking_delta', thinking }, signed];
    }
    if (text) {
      const cited = citations.map((citation) => ({ type: 'citations_delta', citation }));
      return [{ type: 'text', text: '' }, ...cited, { type: 'text_delta', text }];
    }
    const partial_json = typeof input === 'string' ? input : JSON.stringify(input);
    return [
      { type: 'tool_use', ...call, input: {} },
      { type: 'input_json_delta', partial_json },
    ];
  }
  const usage = { input_tokens: 1, output_tokens: 1, cache_read_input_tokens: 100 };
  const blocks = parts
    .map(piecesOf)
    .flatMap(([content_block, ...deltas], index) => [
      { type: 'content_block_start', index, content_block },
      ...deltas.map((delta) => ({ type: 'content_block_delta', index, delta })),
      { type: 'content_block_stop', index },
    ]);
  const delta = { stop_reason: reason ?? (parts.at(-1).name ? 'tool_use' : 'end_turn') };
  return {
    start: [
      { type: 'message_start', message: { id: 'm', type: 'message', role: 'assistant', content: [], usage } },
      ...blocks.slice(0, -1),
    ],
    end: [...blocks.slice(-1), { type: 'message_delta', delta, usage }, { type: 'message_stop' }],
  };
}

/** A part is `{ text }`, `{ refusal }` or `{ id, name, input }`, where a text as input is raw JSON. */
export async function openAi(replies) {
  function faultsOf({ messages }) {
    const calls = messages.flatMap(({ tool_calls = [] }) => tool_calls);
    const results = messages.filter(({ role }) => role === 'tool');
    return {
      'a bad id': calls.some(({ id }) => !/^.{1,40}$/.test(id)),
      'a bad name': calls.some((call) => !/^[\w-]+$/.test(call.function.name)),
      'a call without arguments': calls.some((call) => call.function.arguments === undefined),
      'a call without a result':
        `${calls.map(({ id }) => id)}` !== `${results.map(({ tool_call_id }) => tool_call_id)}`,
      'a result without content': results.some(({ content }) => content === undefined),
    };
  }
  const chunkOf = (delta, finish_reason = null) => ({
    id: 'c',
    choices: [{ index: 0, delta: { role: 'assistant', ...delta }, finish_reason }],
  });
  const vendor = await serveVendor(replies, faultsOf, (parts, reason) => ({
    start: parts.map(({ text, refusal, id, name, input }, index) => {
      const call = {
        index: parts.slice(0, index).filter((part) => part.name).length,
        id,
        type: 'function',
        function: { name, arguments: typeof input === 'string' ? input : JSON.stringify(input) },
      };
      return chunkOf(name ? { tool_calls: [call] } : { content: text, refusal });
    }),
    end: [chunkOf({}, reason ?? (parts.at(-1).name ? 'tool_calls' : 'stop'))],
  }));
  const options = { name: 'compatible', apiKey: 'none', baseURL: vendor.origin, maxRetries: 0 };
  return Object.assign(vendor, {
    plugin: require('@genkit-ai/compat-oai').openAICompatible(options),
    model: 'compatible/large',
  });
}

/** The options of an agent on the first vendor's model. */
export const agentOn = (...vendors) => ({ model: vendors[0].model, plugins: vendors.map(({ plugin }) => plugin) });
