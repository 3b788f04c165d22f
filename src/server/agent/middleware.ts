// The two middlewares that `chats.middleware()` puts around the app's own.

import { createHash } from 'node:crypto';
import type { ActionContext } from 'genkit';
import type { GenkitPluginV2 } from 'genkit/plugin';
import { keyOfCall } from '../../genkit/call-queue';
import { textOf } from '../../genkit/parts';
import type { ModelChunk } from '../../genkit/protocol';
import type { CallModel, HookContext, ModelRequest } from '../genkit-route/complete-tool-calls';
import { ApprovalGate, type MustWait } from './approval-gate';
import { Pauses } from './pauses';
import { callModelOutsideTurn } from './prompt';
import {
  type AroundModel,
  findSession,
  type GenkitAi,
  type Hooks,
  watchActions,
  withAroundModel,
} from './quirks/genkit';
import type { AgentRun } from './run';
import { type CurrentCall, type Scope, scope } from './scope';
import { callTool, toInputFaultResponse } from './tool-results';

/** `.prompt` files name these two, so their names are public. */
const OUTER = 'genkit-chat-transport/outer';
const INNER = 'genkit-chat-transport/inner';

/** What a generation outside any turn has to ask. `sessionId` is unset outside an agent too. */
export interface OutsideGuard {
  assertMayRun(sessionId: string, context: ActionContext): Promise<void>;
  mustWait(sessionId: string | undefined, context: ActionContext): MustWait;
}

export interface Middleware {
  name: string;
  instantiate(given: { ai: GenkitAi }): Partial<Hooks>;
}

export function isOurs({ name }: { name?: string }): boolean {
  return name === OUTER || name === INNER;
}

/** Goes before the app's own middleware, to see what the app's lets out. */
export function outerMiddleware(guard: OutsideGuard): Middleware {
  return { name: OUTER, instantiate: ({ ai }) => scope.getStore()?.hooksFor?.(ai) ?? outsideTurn(ai, guard) };
}

function outsideTurn(ai: GenkitAi, guard: OutsideGuard): Hooks {
  const session = findSession(ai);
  const gate = new ApprovalGate((call) => guard.mustWait(session?.sessionId, ai.currentContext() ?? {})(call));
  let checked: Promise<void> | undefined;
  return {
    async generate(envelope, context, next) {
      checked ??= session && guard.assertMayRun(session.sessionId, ai.currentContext() ?? {});
      await checked;
      gate.beginRound(envelope.request);
      return next(envelope, context);
    },
    model: callModelOutsideTurn,
    tool: async (request, context, next) => next(...(await gate.pass(request, context))),
  };
}

/** Goes after the app's own middleware, so that one which waits, as `retry` does, starts nothing after a Stop. */
export const innerMiddleware: Middleware = {
  name: INNER,
  instantiate: () => ({
    model: (request, context, next) => unlessStopped(request, withModelContext(context), next),
    tool: unlessStopped,
  }),
};

/** Any copy of a request keeps this field, also one that has been through JSON. */
type TaggedRequest = ModelRequest & { isOfChat?: true };

/** Lets `through` work in a `generate`. Its `fallback` calls a model past our inner middleware. */
export function watchGeneration(ai: GenkitAi): void {
  watchActions(ai, ({ isOfChat }: TaggedRequest, given) => (isOfChat ? withModelContext(given) : given));
}

function withModelContext(given: HookContext): HookContext {
  return { ...scope.getStore()?.modelContext, ...given };
}

/**
 * Makes the model calls behind `next` go through `around`, also if the app's middleware passes on a context of its own.
 * A request that neither streams nor is a copy of the given one is the middleware's own, such as a check.
 */
export function through(run: AgentRun, around: AroundModel, next: CallModel): CallModel {
  const route: AroundModel = (visit) => {
    const { isOfChat, ...request }: TaggedRequest = visit.request;
    return isOfChat || visit.context.onChunk
      ? around({ ...visit, request })
      : run.meter.call({ ...visit, context: { ...visit.context, onTraceStart: undefined } });
  };
  return (request, given) => {
    const context = withAroundModel(given, route);
    // A filter may leave out `onChunk` on purpose.
    const { onChunk: _, ...modelContext } = context;
    const tagged: TaggedRequest = { ...request, isOfChat: true };
    return scope.run({ ...scope.getStore(), modelContext }, () => next(tagged, context));
  };
}

async function unlessStopped<Request, Response, Chunk>(
  request: Request,
  context: HookContext<Chunk>,
  next: (request: Request, context: HookContext<Chunk>) => Promise<Response>,
): Promise<Response> {
  context.abortSignal?.throwIfAborted();
  return next(request, context);
}

export function createPlugin(middlewares: Middleware[]): GenkitPluginV2 {
  const registered = middlewares.map((each) => ({ ...each, toJson: () => ({ name: each.name }) }));
  // Genkit's own middleware can also be called with a config, and makes plugins. A `.prompt` file needs neither.
  return { version: 'v2', name: 'genkit-chat-transport', middleware: () => registered } as unknown as GenkitPluginV2;
}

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
  const { write } = scope.getStore() ?? {};
  return { chatId: run.chatId, turn: run, write, call: host?.call, hooksFor: (ai) => sideHooks(ai, run, hostOfNext()) };
}

/** It gives its real result, stops with the turn, and its tokens count as the answer's. */
export function sideHooks(ai: GenkitAi, run: AgentRun, host?: Host): Hooks {
  const { signal: abortSignal } = run;
  const gate = new ApprovalGate(run.guard.mustWait);
  const pauses = new Pauses();
  findSession(ai);
  watchGeneration(ai);
  return {
    generate(envelope, context, next) {
      gate.beginRound(envelope.request);
      // What its own middleware generates is no part of the preview.
      return scope
        .run(sideScope(run), () => next(pauses.beginRound(envelope), { ...context, abortSignal }))
        .catch(async (error: unknown) => Promise.reject(host && !abortSignal.aborted ? await host.mask(error) : error));
    },

    async model(request, context, next) {
      const onChunk = (chunk: ModelChunk) => {
        host?.preview(textOf(chunk.content ?? []));
        context.onChunk?.(chunk);
      };
      const prompt = { ...request, messages: await run.files.forModel(request.messages, host ? 'tool' : 'agent') };
      const metered = through(run, run.meter.call, next);
      const call = (asked: ModelRequest) =>
        run.meter.throughMiddleware(() => callModelOutsideTurn(asked, { ...context, abortSignal, onChunk }, metered));
      return pauses.callPast(prompt, call);
    },

    async tool(givenRequest, givenContext, next) {
      const refusal = toInputFaultResponse(givenRequest);
      if (refusal) {
        return refusal;
      }
      const [request, context] = await gate.pass(givenRequest, givenContext);
      await run.stopUnlessAllowed();
      abortSignal.throwIfAborted();
      const inner = host && { ...host, call: callWithin(host.call, keyOfCall(request.toolRequest)) };
      return scope.run(sideScope(run, inner), () => callTool(request, { ...context, abortSignal }, next, run.errors));
    },
  };
}

function callWithin({ key, ...call }: CurrentCall, name: string): CurrentCall {
  return {
    ...call,
    key: createHash('sha256').update(`${key}${name}`).digest('hex').slice(0, 32),
    interrupt: undefined,
  };
}
