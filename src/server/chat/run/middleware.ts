// Genkit's middleware hooks. Each finds out from the scope what it is part of, and hands over to that.
import type { RequestPart } from '../../../genkit/protocol';
import { callModelCompleting } from '../../calls/complete-tool-calls';
import type { CallModel, HookContext, ModelRequest, ModelResponse } from '../../calls/model-hook';
import type { LiveSession } from './agent-run';
import { Generation } from './generation';
import { scope } from './scope';
import type { CallTool } from './tool-call';

type CallGenerate = (envelope: unknown, context: HookContext) => Promise<ModelResponse>;

/** Goes before the app's own middleware, to see what the app's lets out. */
export const outerMiddleware = {
  name: 'genkit-chat-transport/outer',
  instantiate: ({ ai }: { ai: { currentSession(): LiveSession } }) => ({
    generate(envelope: unknown, context: HookContext, next: CallGenerate) {
      const current = scope.getStore();
      if (current?.kind === 'tool') {
        return current.call.generateInside(() => next(envelope, { ...context, abortSignal: current.call.signal }));
      }
      // Genkit enters this hook again for each round of tools.
      if (current?.kind !== 'agent') {
        return next(envelope, context);
      }
      current.run.session = ai.currentSession();
      return new Generation(current.run, context).generate((inner) => next(envelope, inner));
    },

    model(request: ModelRequest, context: HookContext, next: CallModel) {
      const current = scope.getStore();
      if (current?.kind === 'generation') {
        return current.generation.callModel(request, context, next);
      }
      if (current?.kind === 'tool') {
        return current.call.callModelInside(request, context, (prompt, inner) =>
          callModelCompleting(prompt, inner, next),
        );
      }
      return callModelCompleting(request, context, next);
    },

    tool(request: RequestPart, context: HookContext<unknown>, next: CallTool) {
      const current = scope.getStore();
      if (current?.kind === 'generation') {
        return current.generation.callTool(request, context, next);
      }
      return next(request, current?.kind === 'tool' ? { ...context, abortSignal: current.call.signal } : context);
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
