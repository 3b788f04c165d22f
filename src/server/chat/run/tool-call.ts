import { withStamp } from '../../../formats/stamp';
import type { ModelChunk, RequestPart, ResponsePart } from '../../../genkit/protocol';
import { copyAsJson, fieldsOf, isString } from '../../../util/json';
import type { CallModel, HookContext, ModelRequest, ModelResponse } from '../../calls/model-hook';
import { jsonCopyOf } from '../json-copy';
import type { Generation } from './generation';
import { scope } from './scope';
import { errorResponse, type Step } from './step';

export type CallTool = (request: RequestPart, context: HookContext<unknown>) => Promise<ResponsePart | undefined>;

/** How Genkit's `agents` middleware reports a sub-agent's failure: as an output, with the raw text. */
const SUB_AGENT_FAILURE = /^Error calling agent '/;

/** One call of a tool. Its failure is its own card's, and the model goes on. */
export class ToolCall {
  /** True once the input has passed the tool's schema. */
  private hasBegun = false;
  private subAgentFailure: unknown;

  constructor(
    private readonly generation: Generation,
    private readonly step: Step,
    private readonly request: RequestPart,
  ) {}

  get signal(): AbortSignal {
    return this.generation.run.signal;
  }

  async call(context: HookContext<unknown>, next: CallTool): Promise<ResponsePart | undefined> {
    const { outlets } = this.generation.run;
    await this.noteStart();
    const response = await this.respond(context, next);
    if (response) {
      this.step.addResponse(response);
      outlets.saveDraft().catch(outlets.errors.report);
    }
    return response;
  }

  /** A sub-agent's error is masked before its caller can pass it on as an output. */
  async generateInside(next: () => Promise<ModelResponse>): Promise<ModelResponse> {
    try {
      return await next();
    } catch (error) {
      if (this.signal.aborted) {
        throw error;
      }
      this.subAgentFailure = await this.generation.run.outlets.errors.mask(error);
      throw this.subAgentFailure;
    }
  }

  /** A sub-agent's text is the card's preview, and its tokens count as the answer's. */
  async callModelInside(request: ModelRequest, context: HookContext, next: CallModel): Promise<ModelResponse> {
    const onChunk = (chunk: ModelChunk) => {
      const text = (chunk.content ?? []).map((part) => part.text ?? '').join('');
      if (text) {
        this.preview(withStamp(this.previewOf({ response: text }), { isDelta: true }));
      }
      context.onChunk?.(chunk);
    };
    const response = await next(request, { ...context, abortSignal: this.signal, onChunk });
    this.generation.run.addUsage(response.usage);
    return response;
  }

  /** Once the store says that the tool may have run, no crash can make it run again. */
  private async noteStart(): Promise<void> {
    this.step.markStarted(this.request);
    try {
      await this.generation.run.outlets.saveDraft();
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
      const response = await scope.run({ kind: 'tool', call: this }, () => next(this.request, toolContext));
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
    const { errors } = this.generation.run.outlets;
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
    const { draft } = this.generation.run;
    // A tool that keeps its `sendChunk` may call it after its step has ended.
    if (draft.step === this.step) {
      this.generation.emit({ role: 'tool', index: draft.index + 1, content: [part] });
    }
  }
}
