import { withStamp } from '../../../formats/stamp';
import type { ModelChunk, RequestPart, ResponsePart } from '../../../genkit/protocol';
import { copyAsJson, fieldsOf, isString } from '../../../util/json';
import { callModelCompleting } from '../../calls/complete-tool-calls';
import type { CallModel, HookContext, ModelRequest, ModelResponse } from '../../calls/model-hook';
import { jsonCopyOf } from '../json-copy';
import type { AgentRun } from './agent-run';
import { type CallGenerate, type CallTool, type Scope, scope } from './scope';
import { errorResponse, type Step } from './step';

export interface DraftStore {
  /** Resolves once the store has the draft as it is now. */
  save(): Promise<void>;
}

/** How Genkit's `agents` middleware reports a sub-agent's failure: as an output, with the raw text. */
const SUB_AGENT_FAILURE = /^Error calling agent '/;

/** One call of a tool. Its failure is its own card's, and the model goes on. Whatever generates in it is a sub-agent. */
export class ToolCall implements Scope {
  private readonly step: Step;
  private readonly signal: AbortSignal;
  /** True once the input has passed the tool's schema. */
  private hasBegun = false;
  private subAgentFailure: unknown;

  constructor(
    private readonly turn: AgentRun,
    private readonly store: DraftStore,
    private readonly stream: { emit(chunk: ModelChunk): void },
    private readonly request: RequestPart,
  ) {
    this.step = turn.draft.currentStep();
    this.signal = turn.signal;
  }

  async call(context: HookContext<unknown>, next: CallTool): Promise<ResponsePart | undefined> {
    await this.noteStart();
    const response = await this.respond(context, next);
    if (response) {
      this.step.addResponse(response);
      this.store.save().catch(this.turn.errors.report);
    }
    return response;
  }

  /** A sub-agent's error is masked before its caller can pass it on as an output. */
  async generate(context: HookContext, next: CallGenerate): Promise<ModelResponse> {
    try {
      return await next({ ...context, abortSignal: this.signal });
    } catch (error) {
      if (this.signal.aborted) {
        throw error;
      }
      this.subAgentFailure = await this.turn.errors.mask(error);
      throw this.subAgentFailure;
    }
  }

  /** A sub-agent's text is the card's preview, and its tokens count as the answer's. */
  async model(request: ModelRequest, context: HookContext, next: CallModel): Promise<ModelResponse> {
    const onChunk = (chunk: ModelChunk) => {
      const text = (chunk.content ?? []).map((part) => part.text ?? '').join('');
      if (text) {
        this.preview(withStamp(this.previewOf({ response: text }), { isDelta: true }));
      }
      context.onChunk?.(chunk);
    };
    const response = await callModelCompleting(request, { ...context, abortSignal: this.signal, onChunk }, next);
    this.turn.addUsage(response.usage);
    return response;
  }

  tool(request: RequestPart, context: HookContext<unknown>, next: CallTool): Promise<ResponsePart | undefined> {
    return next(request, { ...context, abortSignal: this.signal });
  }

  /** Once the store says that the tool may have run, no crash can make it run again. */
  private async noteStart(): Promise<void> {
    this.step.markStarted(this.request);
    try {
      await this.store.save();
      this.signal.throwIfAborted();
    } catch (error) {
      this.step.markNotStarted(this.request);
      throw error;
    }
  }

  private async respond(context: HookContext<unknown>, next: CallTool): Promise<ResponsePart | undefined> {
    const toolContext = {
      ...context,
      abortSignal: this.signal,
      onChunk: (output: unknown) => this.preview(this.previewOf(jsonCopyOf(output))),
      onTraceStart: () => {
        this.hasBegun = true;
      },
    };
    try {
      const response = await scope.run(this, () => next(this.request, toolContext));
      const { response: text } = fieldsOf(response?.toolResponse.output);
      if (isString(text) && SUB_AGENT_FAILURE.test(text)) {
        throw this.subAgentFailure ?? new Error(text);
      }
      // An output that cannot be stored fails here, and not with the whole turn.
      return response && copyAsJson(response);
    } catch (error) {
      return this.respondToError(error);
    }
  }

  private async respondToError(error: unknown): Promise<ResponsePart> {
    const { request } = this;
    const { errors } = this.turn;
    const { name, status, detail } = fieldsOf(error);
    if (name === 'ToolInterruptError') {
      this.step.markNotStarted(request);
      if (!request.metadata?.resumed) {
        throw error;
      }
      // Genkit cannot open a call for a second time.
      return errorResponse(
        request,
        errors.misconfigured(`The tool ${request.toolRequest.name} interrupted again after its restart.`).message,
      );
    }
    // Whatever a stopped tool throws, its outcome stays unknown.
    this.signal.throwIfAborted();
    const { message } = await errors.mask(error);
    const problems = fieldsOf(detail).errors;
    const isBadInput = !this.hasBegun && status === 'INVALID_ARGUMENT' && Array.isArray(problems);
    return errorResponse(
      request,
      message,
      isBadInput ? `The input does not fit the tool's schema: ${JSON.stringify(problems)}` : message,
    );
  }

  private previewOf(output: unknown): ResponsePart {
    const { name, ref } = this.request.toolRequest;
    return { toolResponse: { name, ref, output }, metadata: { partial: true } };
  }

  private preview(part: ResponsePart): void {
    const { draft } = this.turn;
    // A tool that keeps its `sendChunk` may call it after its step has ended.
    if (draft.step === this.step) {
      this.stream.emit({ role: 'tool', index: draft.index + 1, content: [part] });
    }
  }
}
