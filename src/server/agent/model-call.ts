import { withStamp } from '../../formats/stamp';
import { isRequest, kindOf, saysSomething } from '../../genkit/parts';
import type { Message, ModelChunk, Part, RequestPart } from '../../genkit/protocol';
import { explainedError } from '../errors';
import {
  type CallModel,
  finishReasonIn,
  type HookContext,
  type ModelRequest,
  type ModelResponse,
  messageIn,
  SessionRefs,
} from '../genkit-route/complete-tool-calls';
import { errorResponse } from '../stored-answer';
import type { AnswerStream } from './answer-stream';
import { toPrompt } from './prompt';
import { classifyRejection, type Round } from './prompt-retries';
import { findFlaw, forModel, providerOf, STAND_IN, withAroundModel, withTotal } from './quirks';
import type { AgentRun } from './run';

/** One pass through the app's model middleware, which may call a model any number of times. */
export class ModelCall {
  private readonly refs: SessionRefs;
  /** The content of the model's own last message, before any middleware saw it. */
  private ownContent: string | undefined;
  private provider: string | undefined;
  private attempts = 0;

  constructor(
    private readonly run: AgentRun,
    private readonly stream: AnswerStream,
    private readonly round: Round,
  ) {
    this.refs = new SessionRefs(run.draft.settled, { isWholeSession: run.job.offset === 0 });
  }

  async call(request: ModelRequest, context: HookContext, next: CallModel): Promise<ModelResponse> {
    const { run, refs } = this;
    const tools = request.tools?.filter(({ name }) => name !== STAND_IN);
    const ownContext = {
      ...context,
      abortSignal: run.signal,
      onChunk: (chunk: ModelChunk) =>
        context.onChunk?.({ ...chunk, content: chunk.content?.map((part) => refs.forStreamed(part)) }),
      // Each model action that starts is an attempt, also one that middleware holds and calls by itself.
      onTraceStart: () => this.attempts++ > 0 && this.beginAgain(),
    };
    const prompt = { ...request, tools, messages: await run.files.forModel(toPrompt(request.messages)) };
    const response = await next(prompt, withAroundModel(ownContext, this.attempt));
    if (this.ownContent === undefined) {
      run.addUsage(response.usage);
    }
    run.signal.throwIfAborted();
    this.assertIsAnswer(response);

    const message = this.withReferences(messageIn(response));
    return message ? { ...response, message: this.keep(message, response, prompt, context) } : response;
  }

  private readonly attempt = async (name: string, request: ModelRequest, context: HookContext, model: CallModel) => {
    const { run, round } = this;
    run.signal.throwIfAborted();
    this.provider = providerOf(name);
    run.draft.provider = this.provider;
    run.draft.tokens = undefined;
    const onChunk = (chunk: ModelChunk) => {
      if (chunk.content?.some(saysSomething)) {
        round.noteAccepted();
      }
      context.onChunk?.(chunk);
    };
    try {
      const response = await model({ ...request, messages: forModel(request.messages, name) }, { ...context, onChunk });
      run.addUsage(response.usage);
      this.ownContent = serializeContent(this.withReferences(messageIn(response)));
      // The next prompt will be about this long.
      run.draft.tokens =
        run.compactor && response.usage?.inputTokens ? withTotal(response.usage).totalTokens : undefined;
      if (findFlaw(response)) {
        round.noteRejected('failed');
      } else {
        round.noteAccepted();
      }
      return response;
    } catch (error) {
      round.noteRejected(this.hasOutput ? 'failed' : classifyRejection(error));
      throw error;
    }
  };

  /** Stores nothing, since middleware may yet take a file out. */
  private withReferences(message: Message | undefined): Message | undefined {
    return message && { ...message, content: this.run.files.withReferences(message.content) };
  }

  private get hasOutput(): boolean {
    return Boolean(this.run.draft.step?.parts.some((part) => (part.text ?? part.reasoning) !== ''));
  }

  private beginAgain(): void {
    this.refs.forgetStreamed();
    this.stream.discardStep();
  }

  private assertIsAnswer(response: ModelResponse): void {
    const flaw = findFlaw(response);
    if (flaw === 'declined') {
      this.round.noteRejected(this.hasOutput ? 'failed' : 'refused');
      throw explainedError('FAILED_PRECONDITION', 'The model declined to answer.', response);
    }
    if (flaw === 'malformed') {
      throw explainedError('INTERNAL', "The model's answer could not be read.", response);
    }
  }

  /** Completes the draft's step, and gives the message for Genkit to go on with. */
  private keep(final: Message, response: ModelResponse, { tools = [] }: ModelRequest, context: HookContext): Message {
    const isChanged = this.ownContent !== undefined && this.ownContent !== serializeContent(final);
    if (isChanged && !this.run.draft.currentStep().isStartOf(final.content)) {
      this.beginAgain();
    }
    const isCut = finishReasonIn(response) === 'length';
    const calls = final.content.filter(isRequest);
    // OpenAI's plugin drops the input of every call in a message that was cut off.
    const isCutOff = (call: RequestPart) =>
      isCut && (call === final.content.findLast(saysSomething) || !call.toolRequest.input);
    const schemas = new Map(tools.map(({ name, inputSchema }) => [name, inputSchema]));
    const stored = new Map(
      calls.map((call) => [call, this.refs.forWhole(withInput(call, schemas.get(call.toolRequest.name)))]),
    );
    const content = final.content.map((part) => (isRequest(part) ? (stored.get(part) ?? part) : part));
    const step = this.stream.completeStep({ ...final, content }, context);

    const refused = new Set<string | undefined>();
    for (const [call, part] of stored) {
      const mistake = mistakeIn(call, { isCutOff: isCutOff(call), names: [...schemas.keys()] });
      if (mistake && isRequest(part)) {
        step.addResponse(errorResponse(part, mistake));
        refused.add(part.toolRequest.ref);
      }
    }
    // A call that a plugin streamed and then dropped must not run.
    const whole = step.parts.filter(({ toolRequest }) => !toolRequest?.partial);
    const forGenkit = whole.map((part) =>
      isRequest(part) && refused.has(part.toolRequest.ref) ? asStandIn(part) : { ...part },
    );
    const message = { ...final, content: forGenkit };
    return this.provider ? withStamp(message, { provider: this.provider }) : message;
  }
}

/** What a message says, without the metadata that middleware may add to its parts. */
export function serializeContent(message: Message | undefined): string {
  const parts = message?.content.filter((part) => kindOf(part) || isRequest(part)) ?? [];
  return JSON.stringify(parts.map(({ metadata: _, ...content }) => content));
}

/** A call without arguments has no input from Gemini, and an empty text from OpenAI. */
function withInput(call: RequestPart, schema: { type?: unknown } | null | undefined): Part {
  const { input } = call.toolRequest;
  const isMissing = input === undefined || input === null || (input === '' && schema?.type === 'object');
  return isMissing ? { ...call, toolRequest: { ...call.toolRequest, input: {} } } : call;
}

function mistakeIn(
  { toolRequest: { name } }: RequestPart,
  { isCutOff, names }: { isCutOff: boolean; names: string[] },
) {
  if (isCutOff) {
    return {
      outcome: 'not-run',
      errorText: 'The tool did not run, because the token limit cut its input off.',
    } as const;
  }
  const errorText = 'There is no such tool.';
  const forModel = `There is no tool named ${name}. The tools are: ${names.join(', ') || 'none'}.`;
  return names.includes(name) ? undefined : ({ outcome: 'failed', errorText, forModel } as const);
}

function asStandIn(call: RequestPart): Part {
  return withStamp(
    { ...call, toolRequest: { ...call.toolRequest, name: STAND_IN } },
    { toolName: call.toolRequest.name },
  );
}
