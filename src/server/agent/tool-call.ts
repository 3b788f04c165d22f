import { withStamp } from '../../formats/stamp';
import { GenkitChatError } from '../../genkit/errors';
import type { RequestPart, ResponsePart } from '../../genkit/protocol';
import { MAX_DEPTH } from '../../genkit/wire-json';
import { isDeeperThan, tryCopyAsJson } from '../../util/json';
import type { HookContext } from '../genkit-route/complete-tool-calls';
import { describeLimit } from '../limits';
import { errorResponse, standInResponse } from '../stored-answer';
import type { AnswerStream } from './answer-stream';
import type { ApprovalGate } from './approval-gate';
import { type Host, sideScope } from './middleware';
import { type CallTool, interruptIn, schemaProblemsIn, subAgentFailureIn, type ToolFacts } from './quirks/genkit';
import type { AgentRun } from './run';
import { scope } from './scope';
import type { Step } from './step';
import { callTool } from './tool-results';

/** What a page can read, less the levels that a chunk or a load adds. */
const MAX_RESULT_DEPTH = MAX_DEPTH - 20;

export interface DraftStore {
  /** Resolves once the store has the draft as it is now. */
  save(): Promise<void>;
}

/** One call of a tool. Its failure is its own card's, and the model goes on. */
export class ToolCall {
  /** Settles once the store has the result. */
  saved: Promise<void> | undefined;
  private readonly step: Step;
  /** True once the input has passed the tool's schema. */
  private hasBegun = false;
  private subAgentFailure: unknown;

  constructor(
    private readonly run: AgentRun,
    private readonly store: DraftStore,
    private readonly stream: AnswerStream,
    private readonly gate: ApprovalGate,
    private readonly request: RequestPart,
    private readonly tool: Promise<ToolFacts>,
  ) {
    this.step = run.draft.currentStep();
  }

  async call(context: HookContext<unknown>, next: CallTool): Promise<ResponsePart | undefined> {
    const { step, request } = this;
    try {
      // A call that the model got wrong has its response already.
      const response = step.knownResponseTo(request) ?? (await this.execute(context, next));
      if (response) {
        step.addResponse(response);
        this.stream.sendEarly(step, response);
        this.saved = this.store.save().catch(this.run.errors.report);
      }
      return response;
    } catch (error) {
      const interrupt = interruptIn(error);
      if (interrupt) {
        step.markInterrupted(request, tryCopyAsJson(interrupt) ?? true, await (await this.tool).readClientOutput());
      }
      // Genkit cannot open a call for a second time. The next round finds the interrupt, and ends the turn.
      return interrupt && step.isResumed ? this.responseWith(null) : Promise.reject(error);
    }
  }

  private async execute(given: HookContext<unknown>, next: CallTool): Promise<ResponsePart | undefined> {
    const { run, step } = this;
    const hasStartedEarlier = step.hasStartedEarlier(this.request);
    // The release that started it may have called it idempotent, and this one not.
    if (hasStartedEarlier && !(await this.tool).isIdempotent) {
      return standInResponse(this.request, { mayHaveRun: true });
    }
    const [request, context] = await this.gate.pass(this.request, given, { hasStartedEarlier });
    await run.stopUnlessAllowed();
    run.signal.throwIfAborted();
    const host = this.asHost(await this.noteStart());
    const toolContext = {
      ...context,
      abortSignal: run.signal,
      onChunk: (output: unknown) => this.stream.preview(step, this.responseWith(tryCopyAsJson(output))),
      onTraceStart: () => {
        this.hasBegun = true;
      },
    };
    try {
      const response = await scope.run(sideScope(run, host), () => callTool(request, toolContext, next, run.errors));
      const failure = (await this.tool).mayDelegate && subAgentFailureIn(response?.toolResponse.output);
      if (failure) {
        throw this.subAgentFailure ?? new Error(failure);
      }
      return response && (await this.withinLimits(response));
    } catch (error) {
      // Whatever a stopped tool throws, its outcome stays unknown.
      return interruptIn(error) || run.signal.aborted ? Promise.reject(error) : this.responseToError(error);
    }
  }

  /** The tool has run, so a result that is too large is no failure. */
  private async withinLimits(result: ResponsePart): Promise<ResponsePart | undefined> {
    const { run } = this;
    if (isDeeperThan(result, MAX_RESULT_DEPTH)) {
      return this.leaveOut(`${MAX_RESULT_DEPTH} levels of nesting`);
    }
    const passed = await run.budget.take(result);
    return passed ? this.leaveOut(describeLimit(run.limits, passed)) : run.withFilesStored([result])[0];
  }

  private leaveOut(limit: string): ResponsePart {
    const errorText = `The tool ran, but its result is left out, since it would pass ${limit}.`;
    this.run.errors.report(new GenkitChatError('RESOURCE_EXHAUSTED', `${this.request.toolRequest.name}: ${errorText}`));
    return errorResponse(this.request, { outcome: 'unknown', errorText });
  }

  /** Once the store says that the tool may have run, no crash can make it run again. */
  private async noteStart(): Promise<Host['call']> {
    const call = this.step.markStarted(this.request, await this.tool);
    try {
      await this.store.save();
      this.run.signal.throwIfAborted();
      return { chatId: this.run.chatId, ...call, files: this.run.listFiles };
    } catch (error) {
      this.step.markNotStarted(this.request);
      throw error;
    }
  }

  /** A sub-agent's text is the card's preview, and its error is masked before its caller can pass it on as an output. */
  private asHost(call: Host['call']): Host {
    return {
      call,
      preview: (text) =>
        text && this.stream.preview(this.step, withStamp(this.responseWith({ response: text }), { isDelta: true })),
      mask: async (error) => {
        this.subAgentFailure = await this.run.errors.mask(error);
        return this.subAgentFailure;
      },
    };
  }

  private async responseToError(error: unknown): Promise<ResponsePart> {
    const { message: errorText } = await this.run.errors.mask(error);
    const problems = this.hasBegun ? undefined : schemaProblemsIn(error);
    const forModel = problems && `The input does not fit the tool's schema: ${JSON.stringify(problems)}`;
    return errorResponse(this.request, { outcome: 'failed', errorText, forModel });
  }

  private responseWith(output: unknown): ResponsePart {
    const { name, ref } = this.request.toolRequest;
    return { toolResponse: { name, ref, output } };
  }
}
