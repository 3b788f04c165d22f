import { createHash } from 'node:crypto';
import { keyOfCall } from '../../../genkit/call-queue';
import { textOf } from '../../../genkit/parts';
import type { ModelChunk } from '../../../genkit/protocol';
import type { AgentRun } from './agent-run';
import { findSession, type GenkitAi, type Hooks } from './genkit-internals';
import { callModelOutsideTurn } from './prompt';
import { type CurrentCall, type Scope, scope } from './scope';

/** The tool that a sub-agent runs in. */
export interface Host {
  call: CurrentCall;
  preview(text: string): void;
  /** Gives the error to throw in this one's place. */
  mask(error: unknown): Promise<unknown>;
}

/** A place in a turn where a `generate` is no part of the answer: in middleware, or in the tool that is `host`. */
export function sideScope(run: AgentRun, host?: Host): Scope {
  let count = 0;
  // Two generations in one tool may use the same ref.
  const hostOfNext = () => host && { ...host, call: callWithin(host.call, String(count++)) };
  return { chatId: run.chatId, call: host?.call, hooksFor: (ai) => sideHooks(ai, run, hostOfNext()) };
}

/** It gives its real result, stops with the turn, and its tokens count as the answer's. */
export function sideHooks(ai: GenkitAi, run: AgentRun, host?: Host): Hooks {
  const { signal: abortSignal } = run;
  findSession(ai);
  return {
    generate: (envelope, context, next) =>
      // What its own middleware generates is no part of the preview.
      scope
        .run(sideScope(run), () => next(envelope, { ...context, abortSignal }))
        .catch(async (error: unknown) => Promise.reject(host && !abortSignal.aborted ? await host.mask(error) : error)),

    async model(request, context, next) {
      const onChunk = (chunk: ModelChunk) => {
        host?.preview(textOf(chunk.content ?? []));
        context.onChunk?.(chunk);
      };
      const response = await callModelOutsideTurn(
        { ...request, messages: await run.files.withData(request.messages) },
        { ...context, abortSignal, onChunk },
        next,
      );
      run.addUsage(response.usage);
      return response;
    },

    tool(request, context, next) {
      const inner = host && { ...host, call: callWithin(host.call, keyOfCall(request.toolRequest)) };
      return scope.run(sideScope(run, inner), () => next(request, { ...context, abortSignal }));
    },
  };
}

function callWithin({ chatId, key }: CurrentCall, name: string): CurrentCall {
  return { chatId, key: createHash('sha256').update(`${key}${name}`).digest('hex').slice(0, 32), interrupt: undefined };
}
