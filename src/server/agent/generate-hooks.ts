import { setImmediate } from 'node:timers/promises';
import { readStamp } from '../../formats/stamp';
import { isRequest } from '../../genkit/parts';
import type { Message, Part, RequestPart, ResponsePart } from '../../genkit/protocol';
import { whenAborted, within } from '../../util/waiting';
import { explainedError } from '../errors';
import {
  type CallModel,
  finishReasonIn,
  type HookContext,
  type ModelRequest,
  type ModelResponse,
} from '../genkit-route/complete-tool-calls';
import { AnswerStream } from './answer-stream';
import { ApprovalGate } from './approval-gate';
import { Compactor } from './compaction';
import { withPosition } from './marks';
import { sideScope } from './middleware';
import { ModelCall, serializeContent } from './model-call';
import { Probe } from './probe';
import { classifyRejection, Round } from './prompt-retries';
import {
  type CallGenerate,
  type CallTool,
  type Envelope,
  type GenkitAi,
  GO_ON_CALL,
  type Hooks,
  isPastMaxTurns,
  standInTool,
  toolNamed,
  withoutPrompt,
} from './quirks/genkit';
import { type AgentRun, TOOL_GRACE_MS } from './run';
import { scope } from './scope';
import { type DraftStore, ToolCall } from './tool-call';

/** How long a model that is stopped has to report what it has used. */
const USAGE_GRACE_MS = 200;
/** How long the next model call waits for a store that is slow to take the tools' results. */
const SAVE_PATIENCE_MS = 250;

/** The `generate` call that writes the answer, with all its rounds of tools. */
export class Generation implements Hooks {
  readonly tools = [standInTool];
  private readonly gate: ApprovalGate;
  private readonly compactor: Compactor;
  private stream: AnswerStream | undefined;
  private round: Round | undefined;
  /** What the last model call gave Genkit. Middleware may change that message in place. */
  private last: { content?: string; finishReason?: string; message?: Message } = {};
  private readonly runningTools = new Set<Promise<unknown>>();
  private resultSaved: Promise<void> = Promise.resolve();
  private request: Partial<Envelope['request']> = {};
  private runningModel: Promise<unknown> | undefined;

  constructor(
    private readonly run: AgentRun,
    private readonly store: DraftStore,
    private readonly ai: GenkitAi,
    private readonly agent: { isCustom: boolean },
  ) {
    this.gate = new ApprovalGate(run.guard.mustWait);
    this.compactor = new Compactor(run, ai);
  }

  generate(envelope: Envelope, context: HookContext, next: CallGenerate): Promise<ModelResponse> {
    this.request = envelope.request;
    this.gate.beginRound(envelope.request);
    return this.stream ? this.nextRound(envelope, context, next) : this.allRounds(envelope, context, next);
  }

  async model(request: ModelRequest, context: HookContext, next: CallModel): Promise<ModelResponse> {
    const { run } = this;
    const probe = scope.getStore()?.probe;
    if (probe) {
      return probe.callModel(request, context, next);
    }
    // A crash early in the model's call would otherwise lose results that it has been told.
    await within(SAVE_PATIENCE_MS, this.resultSaved);
    run.signal.throwIfAborted();
    if (run.draft.step?.isWhole) {
      this.answer.endStep();
    }
    const calling = new ModelCall(run, this.answer, this.round).call(request, context, next);
    this.runningModel = calling;
    const response = await calling;
    this.last = {
      content: serializeContent(response.message),
      finishReason: finishReasonIn(response),
      message: response.message,
    };
    return response;
  }

  async tool(request: RequestPart, context: HookContext<unknown>, next: CallTool): Promise<ResponsePart | undefined> {
    this.run.signal.throwIfAborted();
    if (isGoOnCall(request)) {
      return { toolResponse: GO_ON_CALL };
    }
    const tool = toolNamed(request.toolRequest.name, this.ai, this.request);
    const call = new ToolCall(this.run, this.store, this.answer, this.gate, withRealName(request), tool);
    const running = call.call(context, next);
    this.run.addCall(running);
    this.runningTools.add(running);
    try {
      return await running;
    } finally {
      this.runningTools.delete(running);
      this.resultSaved = call.saved ?? this.resultSaved;
    }
  }

  private get answer(): AnswerStream {
    this.stream ??= new AnswerStream(this.run, undefined);
    return this.stream;
  }

  private async allRounds(envelope: Envelope, context: HookContext, next: CallGenerate): Promise<ModelResponse> {
    const { run } = this;
    const { signal } = run;
    const stream = new AnswerStream(run, context.onChunk);
    this.stream = stream;
    stream.begin();

    const generate = () =>
      this.ask(this.withoutHalfOfJson(envelope), { ...context, abortSignal: signal, onChunk: stream.take }, next);
    const generating = signal.aborted
      ? undefined
      : scope.run(sideScope(run), generate).catch((error: unknown) => this.afterError(error));
    const response = await Promise.race([generating, whenAborted(signal)]);
    if (signal.aborted) {
      const [tools, model] = [Promise.allSettled(this.runningTools), Promise.allSettled([this.runningModel])];
      await Promise.all([within(TOOL_GRACE_MS, tools), within(USAGE_GRACE_MS, model)]);
    }

    const final = signal.aborted ? { finishReason: 'other' } : this.conclude(response ?? {});
    await stream.end();
    if (run.failure) {
      // Genkit drops the chunks that it has buffered when `generate` throws.
      await setImmediate();
      throw run.failure.cause;
    }
    return this.agent.isCustom ? final : withoutPrompt(final);
  }

  private async nextRound(envelope: Envelope, context: HookContext, next: CallGenerate): Promise<ModelResponse> {
    const { draft } = this.run;
    // Genkit cannot open a call for a second time, so it was told that the restart had a result.
    if (draft.step?.hasInterrupts) {
      return { finishReason: 'interrupted' };
    }
    this.answer.endStep();
    // The results' save goes out first, so that the store works while Genkit builds the prompt.
    await setImmediate();
    await this.run.freeMemory();
    if (await this.isSteered()) {
      this.run.steering = 'done';
      return { finishReason: 'stop', message: { role: 'model', content: [] } };
    }
    // The last two messages are the step that has just ended.
    const { messages } = envelope.request;
    const [calls, results] = messages.slice(-2);
    if (!calls || results?.role !== 'tool') {
      return this.ask(envelope, context, next);
    }
    const content = calls.content
      .filter((part) => !isGoOnCall(part))
      .map((part) => (isRequest(part) ? withRealName(part) : part));
    const step = calls.content.some(isGoOnCall) ? [{ ...calls, content }] : [{ ...calls, content }, results];
    const start = draft.settled.findLastIndex(({ role }) => role === 'model');
    const placed = step.map((message, index) => withPosition(message, start + index));
    return this.ask(withMessages(envelope, [...messages.slice(0, -2), ...placed]), context, next);
  }

  /** The results' save tells whether the message still waits. */
  private async isSteered(): Promise<boolean> {
    const isAsked = () => this.run.steering !== 'none';
    return isAsked() && within(SAVE_PATIENCE_MS, this.resultSaved).then(isAsked);
  }

  private async ask(envelope: Envelope, context: HookContext, next: CallGenerate): Promise<ModelResponse> {
    const { run, compactor } = this;
    // A resume runs its tools, and calls the model in a round of its own.
    if (envelope.request.resume) {
      return next(envelope, context);
    }
    const round = new Round(run, {
      send: (messages) => next(withMessages(envelope, messages), context),
      probe: (messages) => new Probe(run).ask((own) => next(withMessages(envelope, messages), { ...context, ...own })),
      halve: (attempt, why) => compactor.halve(envelope.request, attempt, why),
    });
    this.round = round;
    return round.ask(await compactor.shortenIfDue(envelope.request));
  }

  /** JSON that the token limit has cut off cannot fit its schema, and that is no failure of the model's. */
  private afterError(error: unknown): ModelResponse | undefined {
    const { last, run } = this;
    const isCutOff =
      run.draft.step?.isWhole && last.finishReason === 'length' && classifyRejection(error) === 'refused';
    return isCutOff ? { message: last.message, finishReason: 'length' } : run.fail(explained(error));
  }

  /** A model cannot go on from the middle of a JSON answer, so that call is made again. */
  private withoutHalfOfJson(envelope: Envelope): Envelope {
    const { messages, output } = envelope.request;
    const last = messages.at(-1);
    if (!output?.jsonSchema || !last || !readStamp(last).wasAskedToGoOn) {
      return envelope;
    }
    this.run.draft.takeBackLastMessage();
    this.answer.tellOfDiscard();
    return withMessages(envelope, messages.slice(0, -1));
  }

  private conclude(response: ModelResponse): ModelResponse {
    const { draft } = this.run;
    const message = response.message && {
      ...response.message,
      content: this.run.files.withReferences(response.message.content),
    };
    if (draft.step?.hasInterrupts) {
      // The calls are settled by now, but middleware may have changed what the message says.
      if (message && !draft.step.isResumed && serializeContent(message) !== this.last.content) {
        draft.step.replaceText(message);
        this.run.isStreamIncomplete = true;
      }
      this.answer.endInterruptedStep(draft.step);
      return { ...response, finishReason: 'interrupted', message: draft.settled.at(-1) };
    }
    if (!message || (this.run.steering === 'done' && message.content.length === 0)) {
      return response;
    }
    // Middleware may have answered in the model's place, or changed its message.
    const isChanged = draft.step?.isWhole && serializeContent(message) !== this.last.content;
    if (isChanged && !draft.step?.isStartOf(message.content)) {
      this.answer.discardStep();
    }
    const step = draft.step?.isWhole && !isChanged ? draft.step : this.answer.completeStep(message);
    step.metadata = message.metadata;
    return response;
  }
}

function withMessages(envelope: Envelope, messages: Message[]): Envelope {
  return { ...envelope, request: { ...envelope.request, messages } };
}

function isGoOnCall({ toolRequest }: Part): boolean {
  return toolRequest?.ref === GO_ON_CALL.ref;
}

function withRealName(call: RequestPart): RequestPart {
  const { toolName: name } = readStamp(call);
  return name === undefined ? call : { ...call, toolRequest: { ...call.toolRequest, name } };
}

function explained(error: unknown): unknown {
  const text = 'The agent has reached maxTurns, its limit on rounds of tools in one turn.';
  return isPastMaxTurns(error) ? explainedError('ABORTED', text, error) : error;
}
