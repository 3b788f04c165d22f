import { mkdtempSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import express from 'express';
import { onTestFinished } from 'vitest';
import { serve } from './http';

// `@genkit-ai/express` knows only the errors of genkit's CommonJS build.
export const require = createRequire(import.meta.url);
export const genkitBeta = require('genkit/beta');
const { genkit, FileSessionStore, InMemorySessionStore, InMemoryStreamManager, z } = genkitBeta;
const { expressHandler } = require('@genkit-ai/express');

require('genkit/logging').logger.init({ level: 'error', debug() {}, info() {}, warn() {}, error() {} });
// Each Genkit instance listens for the process's end.
process.setMaxListeners(0);

export const request = (name, input?, ref?) => ({ toolRequest: { name, input, ...(ref && { ref }) } });

/** A place in a reply, or in a tool, that waits for `release()`. `reached` tells that it got there. */
export function hold() {
  let release;
  let arrive;
  const released = new Promise((resolve) => (release = resolve));
  const reached = new Promise((resolve) => (arrive = resolve));
  const wait = () => {
    arrive();
    return released;
  };
  return Object.assign(wait, { release, reached });
}

export function tempFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'chat-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true, maxRetries: 3 }));
  return folder;
}

export const stores = {
  InMemorySessionStore: () => new InMemorySessionStore(),
  FileSessionStore: (options?) => new FileSessionStore(tempFolder(), options),
};

/**
 * A reply lists what the model does: strings and parts are streamed and kept, `{ stream }` is only streamed,
 * `{ keep }` is only kept, a function is awaited and an error is thrown. `finishReason` and `usage` replace the usual.
 */
async function perform(reply, options) {
  const { sendChunk } = options;
  const content = [];
  const ending = { finishReason: 'stop', usage: { inputTokens: 3, outputTokens: 5 } };
  for (const action of [reply].flat()) {
    if (action instanceof Error) {
      throw action;
    }
    if (typeof action === 'function') {
      await action(options);
    } else if (action.finishReason || action.usage) {
      Object.assign(ending, action);
    } else {
      const part = typeof action === 'string' ? { text: action } : action;
      if (!part.keep) {
        sendChunk({ content: [part.stream ?? part] });
      }
      if (!part.stream) {
        content.push(structuredClone(part.keep ?? part));
      }
    }
  }
  return { message: { role: 'model', content }, ...ending };
}

function defineTools(ai, runs, beforeTool) {
  const define = (name, run) =>
    ai.defineTool({ name, description: name, inputSchema: z.any() }, async (input, context) => {
      if (name === 'pay' && !context.resumed) {
        context.interrupt({ why: 'needs a yes' });
      }
      await beforeTool?.(name, input, context);
      runs.push({ name, input });
      return run(input, context);
    });
  return [
    define('forecast', ({ city }) => ({ city, degrees: city.length })),
    define('identity', (input) => input?.value),
    define('crash', () => Promise.reject(new Error('disk on fire'))),
    define('pay', ({ sum }, { resumed }) => ({ paid: sum, resumed })),
    define('note', ({ text }) => {
      ai.currentSession().updateCustom((custom) => ({ notes: [...(custom?.notes ?? []), text] }));
      return 'noted';
    }),
    define('write', ({ name, text }) => {
      ai.currentSession().addArtifacts([{ name, parts: [{ text }] }]);
      return 'written';
    }),
    ai.defineInterrupt({ name: 'question', description: 'question', inputSchema: z.any(), outputSchema: z.any() }),
  ];
}

/** A real agent whose model plays `script`: a list of replies, or a function of the prompt. */
export function defineAgent(
  script,
  { store = new InMemorySessionStore(), use, beforeTool, plugins, promptDir, model, moreTools, ...config } = {},
) {
  const ai = genkit({ plugins, promptDir });
  const prompts = [];
  const runs = [];
  model ??= ai.defineModel({ name: 'scripted', apiVersion: 'v2' }, ({ messages }, options) => {
    const count = prompts.push(structuredClone(messages));
    const reply = typeof script === 'function' ? script(messages) : script[count - 1];
    return perform(reply ?? new Error('the script has run out'), options);
  });
  const tools = [...defineTools(ai, runs, beforeTool), ...(moreTools?.(ai, model) ?? [])];
  const agent = ai.defineAgent({ name: 'agent', model, tools, use, maxTurns: 20, ...(store && { store }), ...config });
  const ran = () => runs.map(({ name }) => name);
  return { ai, agent, model, tools, prompts, runs, ran };
}

/** The same behind Express. `turns` holds the body and headers of each request to the agent's route. */
export async function serveAgent(script, { durable = false, contextProvider, ...options } = {}) {
  const defined = defineAgent(script, options);
  const { agent } = defined;
  const streamManager = durable === true ? new InMemoryStreamManager() : durable || undefined;
  const turns = [];
  const app = express().use(express.json({ limit: '20mb' }));
  app.post('/agent', ({ body, headers }, _response, next) => {
    turns.push({ ...body, headers });
    next();
  });
  app.post('/agent', expressHandler(agent, { streamManager, contextProvider }));
  app.post('/agent/getSnapshot', expressHandler(agent.getSnapshotDataAction, { contextProvider }));
  const snapshotOf = async ({ id }) => viaJson((await agent.getSnapshotData({ sessionId: id })) ?? null);
  return { ...defined, ...(await serve(app)), app, turns, snapshotOf };
}

export const viaJson = (value) => JSON.parse(JSON.stringify(value));

/** A prompt in one line for each message. */
export const linesOf = (prompt) =>
  prompt.map(({ role, content }) => {
    const parts = content.map(({ text, media, toolRequest, toolResponse }) => {
      if (toolRequest) {
        return `${toolRequest.name}()`;
      }
      return toolResponse ? JSON.stringify(toolResponse.output) : (text?.trim() ?? media?.contentType);
    });
    return `${role}: ${parts.filter(Boolean).join(' | ')}`;
  });

export const responsesIn = (prompt) =>
  prompt.flatMap(({ content }) => content.flatMap((part) => part.toolResponse ?? []));
