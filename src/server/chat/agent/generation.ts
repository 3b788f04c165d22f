import { isRequest, isResponse } from '../../../genkit/parts';
import type { Message, ModelChunk, RequestPart, ResponsePart } from '../../../genkit/protocol';
import { whenAborted, within } from '../../../util/waiting';
import {
  type CallModel,
  type HookContext,
  type ModelRequest,
  type ModelResponse,
  messageIn,
} from '../../calls/model-hook';
import { SessionRefs } from '../../calls/session-refs';
import { type AgentRun, DISCARD, TOOL_GRACE_MS } from './agent-run';
import { toPrompt } from './prompt';
import { type CallGenerate, type CallTool, type Scope, scope } from './scope';
import { type DraftStore, ToolCall } from './tool-call';

/** One `generate` call of the agent, with all its rounds of tools. What it lets through to the stream, it adds to the draft. */
export class Generation implements Scope {
  private readonly runningTools = new Set<Promise<unknown>>();
  private isOver = false;

  constructor(
    private readonly turn: AgentRun,
    private readonly store: DraftStore,
    private readonly context: HookContext,
  ) {}

  /** It returns even after an error or a Stop, since Genkit drops the chunks that it has buffered when `generate` throws. */
  async run(next: CallGenerate): Promise<ModelResponse> {
    const { turn } = this;
    const { draft, signal } = turn;
    const known = draft.step?.takeUnsent('known') ?? [];
    if (known.length > 0) {
      this.emit({ role: 'tool', index: draft.index + 1, content: known });
    }

    const context = { ...this.context, abortSignal: signal, onChunk: (chunk: ModelChunk) => this.take(chunk) };
    const generating = signal.aborted
      ? undefined
      : scope.run(this, () => next(context)).catch((error: unknown) => turn.fail(error));
    const response = await Promise.race([generating, whenAborted(signal)]);
    if (signal.aborted) {
      await within(TOOL_GRACE_MS, Promise.allSettled(this.runningTools));
    }

    const final = signal.aborted ? { finishReason: 'other' } : this.conclude(response ?? {});
    this.endStep();
    this.isOver = true;
    return final;
  }

  async model(request: ModelRequest, context: HookContext, next: CallModel): Promise<ModelResponse> {
    const { draft, signal } = this.turn;
    signal.throwIfAborted();
    if (draft.step?.isWhole) {
      this.endStep();
    }
    const refs = new SessionRefs(draft.settled);
    let attempts = 0;

    const response = await next(
      { ...request, messages: toPrompt(request.messages) },
      {
        ...context,
        abortSignal: signal,
        onChunk: (chunk) =>
          context.onChunk?.({ ...chunk, content: chunk.content?.map((part) => refs.forStreamed(part)) }),
        // Each model action that starts is an attempt, also one that `fallback` calls past all later middleware.
        onTraceStart: () => {
          if (attempts++ > 0) {
            this.discardAttempt(refs);
          }
        },
      },
    );
    signal.throwIfAborted();
    this.turn.addUsage(response.usage);
    const message = messageIn(response);
    const isBlocked = (response.finishReason ?? response.candidates?.[0]?.finishReason) === 'blocked';
    if (!message || isBlocked) {
      return response;
    }
    return {
      ...response,
      message: this.complete({ ...message, content: message.content.map((part) => refs.forWhole(part)) }, context),
    };
  }

  async tool(request: RequestPart, context: HookContext<unknown>, next: CallTool): Promise<ResponsePart | undefined> {
    this.turn.signal.throwIfAborted();
    const running = new ToolCall(this.turn, this.store, this, request).call(context, next);
    this.turn.addCall(running);
    this.runningTools.add(running);
    try {
      return await running;
    } finally {
      this.runningTools.delete(running);
    }
  }

  /** Sends a chunk through the agent, and so through its `clientTransform`. */
  emit(chunk: ModelChunk): void {
    if (!this.isOver) {
      this.context.onChunk?.(chunk);
    }
  }

  private take(chunk: ModelChunk): void {
    const { draft, signal } = this.turn;
    const { role = 'model', content = [] } = chunk;
    if (signal.aborted || this.isOver) {
      return;
    }
    if (role === 'model') {
      // Changed in place, since Genkit copies all earlier chunks for each new one.
      chunk.index = draft.index;
      const step = draft.currentStep();
      for (const part of content) {
        step.add(part);
      }
      this.emit(chunk);
    } else if (role === 'user') {
      // Middleware hands the model a file this way. The model remembers it, and the screen does not show it.
      this.endStep();
      draft.settle([{ role, content }]);
    } else if (content.some((part) => isResponse(part) && !part.metadata?.partial)) {
      this.endStep();
    } else if (role === 'tool') {
      this.emit(chunk);
    }
  }

  /** Streams what the provider did not, and gives the message as it is stored. */
  private complete(final: Message, context: HookContext): Message {
    const step = this.turn.draft.currentStep();
    const missing = step.missingFrom(final.content);
    if (missing.length > 0) {
      context.onChunk?.({ content: missing });
    }
    step.complete(final);
    // A call that a plugin streamed and then dropped must not run.
    return { ...final, content: step.parts.filter((part) => !isRequest(part) || !part.toolRequest.partial) };
  }

  private conclude(response: ModelResponse): ModelResponse {
    const { draft } = this.turn;
    const { message, finishReason } = response;
    if (!message) {
      return response;
    }
    if (!draft.step?.isWhole) {
      // Middleware has answered in the model's place.
      this.complete(message, { onChunk: (chunk) => this.take(chunk) });
    }
    const step = draft.currentStep();
    step.metadata = message.metadata;
    if (finishReason !== 'interrupted') {
      return response;
    }
    const interrupted = step.interrupted(message);
    draft.settle([interrupted]);
    return { ...response, message: interrupted };
  }

  private discardAttempt(refs: SessionRefs): void {
    const { draft, signal } = this.turn;
    refs.forgetStreamed();
    if (signal.aborted || !draft.step?.parts.length) {
      return;
    }
    draft.step = undefined;
    this.emit({ role: 'model', index: draft.index, content: [], custom: DISCARD });
  }

  private endStep(): void {
    for (const chunk of this.turn.draft.endStep()) {
      this.emit(chunk);
    }
  }
}
