// Genkit's middleware hooks. Each finds out from the scope what it is part of, and hands over to that.
import type { RequestPart } from '../../../genkit/protocol';
import { callModelCompleting } from '../../calls/complete-tool-calls';
import type { CallModel, HookContext, ModelRequest, ModelResponse } from '../../calls/model-hook';
import { type CallTool, type LiveSession, scope } from './scope';

type CallGenerate = (envelope: unknown, context: HookContext) => Promise<ModelResponse>;

/** Goes before the app's own middleware, to see what the app's lets out. */
export const outerMiddleware = {
  name: 'genkit-chat-transport/outer',
  instantiate: ({ ai }: { ai: { currentSession(): LiveSession } }) => ({
    generate(envelope: unknown, context: HookContext, next: CallGenerate) {
      const current = scope.getStore();
      const callNext = (inner: HookContext) => next(envelope, inner);
      return current?.generate?.(context, callNext, () => ai.currentSession()) ?? callNext(context);
    },

    model(request: ModelRequest, context: HookContext, next: CallModel) {
      return scope.getStore()?.model?.(request, context, next) ?? callModelCompleting(request, context, next);
    },

    tool(request: RequestPart, context: HookContext<unknown>, next: CallTool) {
      return scope.getStore()?.tool?.(request, context, next) ?? next(request, context);
    },
  }),
};

/** Goes after the app's own middleware, so that one which waits, as `retry` does, starts nothing after a Stop. */
export const innerMiddleware = {
  name: 'genkit-chat-transport/inner',
  instantiate: () => ({ model: unlessStopped, tool: unlessStopped }),
};

async function unlessStopped<Request, Response>(
  request: Request,
  context: HookContext,
  next: (request: Request, context: HookContext) => Promise<Response>,
): Promise<Response> {
  context.abortSignal?.throwIfAborted();
  return next(request, context);
}
