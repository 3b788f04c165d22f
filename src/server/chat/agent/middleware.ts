// The two middlewares that `chats.middleware()` puts around the app's own.
import type { ActionContext } from 'genkit';
import type { GenkitPluginV2 } from 'genkit/plugin';
import type { HookContext } from '../../calls/model-hook';
import { findSession, type GenkitAi, type Hooks } from './genkit-internals';
import { callModelOutsideTurn } from './prompt';
import { scope } from './scope';

/** `.prompt` files name these two, so their names are public. */
const OUTER = 'genkit-chat-transport/outer';
const INNER = 'genkit-chat-transport/inner';

type AssertIsFree = (chatId: string, context: ActionContext) => Promise<void>;

export interface Middleware {
  name: string;
  instantiate(given: { ai: GenkitAi }): Partial<Hooks>;
}

/** Goes before the app's own middleware, to see what the app's lets out. */
export function outerMiddleware(assertIsFree: AssertIsFree): Middleware {
  return { name: OUTER, instantiate: ({ ai }) => scope.getStore()?.hooksFor?.(ai) ?? outsideTurn(ai, assertIsFree) };
}

function outsideTurn(ai: GenkitAi, assertIsFree: AssertIsFree): Hooks {
  const session = findSession(ai);
  let checked: Promise<void> | undefined;
  return {
    async generate(envelope, context, next) {
      checked ??= session && assertIsFree(session.sessionId, ai.currentContext() ?? {});
      await checked;
      return next(envelope, context);
    },
    model: callModelOutsideTurn,
  };
}

/** Goes after the app's own middleware, so that one which waits, as `retry` does, starts nothing after a Stop. */
export const innerMiddleware: Middleware = {
  name: INNER,
  instantiate: () => ({ model: unlessStopped, tool: unlessStopped }),
};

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
