// What the library leans on that Genkit does not promise, one test each. None of these goes through the chat server,
// so when a new Genkit breaks an assumption, the failing test names it.
import { describe, expect, test } from 'vitest';
import { reportedError } from '../../src/genkit/errors';
import { isRefusedResume, isWithoutStore } from '../../src/genkit/quirks';
import * as internals from '../../src/server/agent/quirks/genkit';
import { defineAgent, genkitBeta, request, require } from '../support/agent';
import { failure } from '../support/chat-requests';

const { agents, fallback } = require('@genkit-ai/middleware');
const hi = { message: { role: 'user', content: [{ text: 'hi' }] } };
const using = (instantiate, ...others) => [{ name: 'probe', instantiate }, ...others];
const run = async (script, config, input = hi) =>
  (await defineAgent(script, config).agent.run(input, { init: {}, onChunk() {} })).result;

/** What a tool hook catches. */
async function errorOfTool(call, config?) {
  const caught = [];
  const tool = (given, context, next) =>
    next(given, context).catch((error) => caught.push(error) && Promise.reject(error));
  await run([call], { use: using(() => ({ tool })), ...config });
  return caught[0];
}

describe('middleware', () => {
  test('is instantiated once for each generate, whose hook is entered again for each round', async () => {
    const events = [];
    const generate = (envelope, context, next) =>
      events.push(envelope.request.messages.at(-1).role) && next(envelope, context);
    await run([request('identity', {}), 'Done.'], { use: using(() => events.push('instantiate') && { generate }) });
    expect(events).toEqual(['instantiate', 'user', 'tool']);
  });

  test("has the registry in which both the agent's model and the one of fallback are looked up", async () => {
    const names = [];
    const around = ({ name, request, context, model }) => names.push(name) && model(request, context);
    function instantiate({ ai }) {
      internals.watchActions(ai, (_request, context) => context);
      return { model: (given, context, next) => next(given, internals.withAroundModel(context, around)) };
    }
    await run([failure('UNAVAILABLE'), 'Done.'], {
      use: using(instantiate, fallback({ models: [{ name: 'scripted' }] })),
    });
    expect(names).toEqual(['scripted', 'scripted']);
  });

  test("finds a tool's own metadata in the registry, by the keys of the request", async () => {
    const moreTools = (ai) => [
      ai.defineTool({ name: 'bank/refund', description: '', metadata: { idempotent: true } }, async () => 1),
      ai.defineTool(
        { name: 'scan', description: '', multipart: true, metadata: { idempotent: true } },
        async () => ({}),
      ),
    ];
    let found;
    const use = using(({ ai }) => ({
      async generate(envelope, context, next) {
        found = await Promise.all(
          ['refund', 'scan', 'pay'].map((name) => internals.toolNamed(name, ai, envelope.request)),
        );
        return next(envelope, context);
      },
    }));
    await run(['Done.'], { use, moreTools });
    expect(found.map(({ isIdempotent }) => isIdempotent)).toEqual([true, true, false]);
  });

  test("can tell the tools of the agents middleware from the agent's own", async () => {
    let found;
    const use = using(({ ai }) => ({
      async generate(envelope, context, next) {
        const names = ['delegate_to_helper', 'pay'];
        found = await Promise.all(names.map((name) => internals.toolNamed(name, ai, envelope.request)));
        return next(envelope, context);
      },
    }));
    await run(['Done.'], { use: [...use, agents({ agents: ['helper'] })] });
    expect(found.map(({ mayDelegate }) => mayDelegate)).toEqual([true, false]);
  });

  test("may take the prompt out of a response, and the agent's result keeps its message", async () => {
    const generate = async (envelope, context, next) => internals.withoutPrompt(await next(envelope, context));
    const { message, state } = await run(['Done.'], { use: using(() => ({ generate })), store: null });
    expect([message.content, state.messages.length]).toEqual([[{ text: 'Done.' }], 1]);
  });

  test('may add a tool that is only a name, and answer its calls', async () => {
    const tool = ({ toolRequest: { name } }) => ({ toolResponse: { name, output: 1 } });
    const use = using(() => ({ tools: [internals.standInTool], tool }));
    expect((await run([request(internals.STAND_IN, {}), 'Done.'], { use })).finishReason).toBe('stop');
  });

  test.each(['model', 'tool'])('can pass on a signal and an onTraceStart of its own to a %s', async (hook) => {
    const { signal } = new AbortController();
    const seen = [];
    const onTraceStart = () => seen.push('started');
    const use = using(() => ({
      [hook]: (given, context, next) => next(given, { ...context, abortSignal: signal, onTraceStart }),
    }));
    const note = ({ abortSignal }) => abortSignal === signal && seen.push('signal');
    await run([[note, request('identity', {})], 'Done.'], {
      use,
      beforeTool: (_name, _input, context) => note(context),
    });
    expect(seen.slice(0, 2)).toEqual(['started', 'signal']);
  });

  test('can end a generate from a later round, with no model call', async () => {
    const ended = { finishReason: 'interrupted', message: { role: 'model', content: [{ text: 'ours' }] } };
    const generate = (envelope, context, next) => (envelope.currentTurn > 0 ? ended : next(envelope, context));
    expect(await run([request('identity', {})], { use: using(() => ({ generate })) })).toMatchObject(ended);
  });

  test('loses no chunk if it throws a task after its last', async () => {
    const chunks = [];
    async function generate(envelope, context, next) {
      await next(envelope, context);
      await new Promise(setImmediate);
      throw new Error('late');
    }
    const { agent } = defineAgent([Array(300).fill('a')], { use: using(() => ({ generate })) });
    await agent.run(hi, { init: {}, onChunk: ({ modelChunk }) => modelChunk && chunks.push(modelChunk) });
    expect(chunks).toHaveLength(300);
  });
});

describe('an agent', () => {
  test('with an output schema can store its session once the messages are plain', async () => {
    const output = { schema: genkitBeta.z.object({}) };
    expect((await run(['{}'], { output, use: using(({ ai }) => internals.findSession(ai) && {}) })).finishReason).toBe(
      'stop',
    );
  });

  test('has a prompt of its name, unless it is a custom one', async () => {
    const { ai, agent } = defineAgent([]);
    const custom = ai.defineCustomAgent({ name: 'custom' }, async () => ({}));
    expect(await Promise.all([agent, custom].map(internals.isCustomAgent))).toEqual([false, true]);
  });

  test('hands on the very chunks that generate makes', async () => {
    const chunks = [];
    await defineAgent(['a']).agent.run(hi, {
      init: {},
      onChunk: ({ modelChunk }) => modelChunk && chunks.push(modelChunk),
    });
    expect(chunks.map(internals.isFromGenerate)).toEqual([true]);
  });

  test("saves a turn that failed, and lets that save's error fail its action", async () => {
    const store = { getSnapshot() {}, saveSnapshot: () => Promise.reject(new Error('ours')) };
    await expect(run([failure('UNAVAILABLE')], { store })).rejects.toThrow('ours');
  });

  test('goes by the id that its store gives a snapshot', async () => {
    const store = { getSnapshot() {}, saveSnapshot: async () => 'ours' };
    expect((await run(['a'], { store })).snapshotId).toBe('ours');
  });
});

describe('the shape of the error', () => {
  test('of interrupt()', async () => {
    expect(internals.interruptIn(await errorOfTool(request('pay', {})))).toEqual({ why: 'needs a yes' });
  });

  test("of an input that does not fit its tool's schema", async () => {
    const moreTools = (ai) => [
      ai.defineTool({ name: 'strict', description: '', inputSchema: genkitBeta.z.string() }, async () => 1),
    ];
    expect(internals.schemaProblemsIn(await errorOfTool(request('strict', {}), { moreTools }))).toHaveLength(1);
  });
});

describe('the text of the error', () => {
  test('past maxTurns', async () => {
    const { error } = await run(() => request('identity', {}), { maxTurns: 1 });
    expect(internals.isPastMaxTurns(error)).toBe(true);
  });

  test('of an unknown resource', async () => {
    const { error } = await run([], {}, { message: { role: 'user', content: [{ resource: { uri: 'none://a' } }] } });
    expect(internals.isUnknownResource(error)).toBe(true);
  });

  test('of a sub-agent under the agents middleware', async () => {
    const script = [request('delegate_to_helper', { task: 'a' }), failure('UNAVAILABLE'), 'Done.'];
    const { ai, model, agent, prompts } = defineAgent(script, { use: [agents({ agents: ['helper'] })] });
    ai.defineAgent({ name: 'helper', model });
    await agent.run(hi, { init: {} });
    expect(internals.subAgentFailureIn(prompts[2].at(-1).content[0].toolResponse.output)).toContain('secret cause');
  });

  test.each([
    ['respond', { toolResponse: { name: 'pay', output: 1 } }],
    ['restart', { toolRequest: { name: 'pay' } }],
  ])('of a %s for a call that is not there', async (kind, part) => {
    const { error } = await run([], {}, { resume: { [kind]: [part] } });
    expect(isRefusedResume(reportedError(error))).toBe(true);
  });

  test('of a resume with no open call', async () => {
    const { agent } = defineAgent([request('identity', {}, 'a'), 'Done.']);
    const init = { sessionId: 'chat' };
    await agent.run(hi, { init });
    const { result } = await agent.run(
      { resume: { respond: [{ toolResponse: { name: 'identity', ref: 'a' } }] } },
      { init },
    );
    expect(isRefusedResume(reportedError(result.error))).toBe(true);
  });

  test('of getSnapshot on an agent without a store', async () => {
    const error = await defineAgent([], { store: null })
      .agent.getSnapshotData({ sessionId: 'chat' })
      .catch((thrown) => thrown);
    expect(isWithoutStore(reportedError(error))).toBe(true);
  });
});
