import { withStamp } from '../../formats/stamp';
import { isOutput, isRequest, kindOf, saysSomething } from '../../genkit/parts';
import type { Message, ModelChunk, Part, RequestPart } from '../../genkit/protocol';
import { isString } from '../../util/json';
import { explainedError } from '../errors';
import {
  type CallModel,
  type HookContext,
  type ModelRequest,
  type ModelResponse,
  messageIn,
  SessionRefs,
} from '../genkit-route/complete-tool-calls';
import type { AnswerStream } from './answer-stream';
import { through } from './middleware';
import { mustGoOn } from './pauses';
import { toModelRequest } from './prompt';
import { AskedModels, classifyRejection, type Rejection, type Round } from './prompt-retries';
import { type AroundModel, GO_ON_CALL, STAND_IN } from './quirks/genkit';
import { forModel, providerOf } from './quirks/requests';
import { findFlaw, measureNextPrompt, mendResponse } from './quirks/responses';
import type { AgentRun } from './run';
import { toInputFaultResponse, toUnknownToolResponse } from './tool-results';

/** One pass through the app's model middleware, which may call a model any number of times. */
export class ModelCall {
  private readonly refs: SessionRefs;
  /** The content of the model's own last message, before any middleware saw it. */
  private ownContent: string | undefined;
  /** Of the last model that was asked. It is empty if middleware has answered in its place. */
  private modelName = '';
  private attempts = 0;
  private readonly models = new AskedModels();

  constructor(
    private readonly run: AgentRun,
    private readonly stream: AnswerStream,
    private readonly round: Round | undefined,
  ) {
    this.refs = new SessionRefs(run.draft.settled, { isWholeSession: run.job.offset === 0 });
  }

  async call(request: ModelRequest, context: HookContext, next: CallModel): Promise<ModelResponse> {
    const { run, refs } = this;
    const ownContext = {
      ...context,
      abortSignal: run.signal,
      onChunk: (chunk: ModelChunk) =>
        context.onChunk?.({ ...chunk, content: chunk.content?.map((part) => refs.forStreamed(part)) }),
      // Each model action that starts is an attempt, also one that middleware holds and calls by itself.
      onTraceStart: () => this.attempts++ > 0 && this.beginAgain(),
    };
    const prompt = await toModelRequest(request, run.files);
    const given = await run.meter.throughMiddleware(() => through(run, this.attempt, next)(prompt, ownContext));
    const response = this.ownContent === undefined ? mendResponse(given) : given;
    run.signal.throwIfAborted();
    this.assertIsAnswer(response);

    const message = this.withReferences(messageIn(response));
    return message ? { ...response, message: this.keep(message, response, prompt, context) } : response;
  }

  private readonly attempt: AroundModel = async (visit) => {
    const { run, round } = this;
    run.signal.throwIfAborted();
    this.modelName = visit.name;
    run.draft.provider = providerOf(visit.name);
    run.draft.tokens = undefined;
    const request = { ...visit.request, messages: forModel(visit.request, visit.name) };
    const onChunk = (chunk: ModelChunk) => {
      if (chunk.content?.some(saysSomething)) {
        round?.noteTaken();
      }
      visit.context.onChunk?.(chunk);
    };
    try {
      const response = await run.meter.call({ ...visit, request, context: { ...visit.context, onChunk } });
      this.ownContent = serializeContent(this.withReferences(messageIn(response)));
      run.draft.tokens = run.compaction && measureNextPrompt(response);
      if (findFlaw(response)) {
        round?.noteRejected('failed');
      } else {
        round?.noteTaken();
      }
      return response;
    } catch (error) {
      this.noteRejected(classifyRejection(error));
      throw error;
    }
  };

  /** Stores nothing, since middleware may yet take a file out. */
  private withReferences(message: Message | undefined): Message | undefined {
    return message && { ...message, content: this.run.files.withReferences(message.content) };
  }

  private noteRejected(rejection: Rejection): void {
    const hasOutput = this.run.draft.step?.parts.some(isOutput);
    this.round?.noteRejected(hasOutput ? 'failed' : this.models.weigh(this.modelName, rejection));
  }

  private beginAgain(): void {
    this.refs.forgetStreamed();
    this.stream.discardStep();
  }

  private assertIsAnswer(response: ModelResponse): void {
    const flaw = findFlaw(response);
    if (flaw === 'declined') {
      this.noteRejected('refused');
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
    const calls = final.content.filter(isRequest);
    const schemas = new Map(tools.map(({ name, inputSchema }) => [name, inputSchema]));
    const stored = new Map(
      calls.map((call) => [call, this.refs.forWhole(withInput(call, schemas.get(call.toolRequest.name)))]),
    );
    const content = final.content.map((part) => (isRequest(part) ? (stored.get(part) ?? part) : part));
    const goesOn = mustGoOn(response);
    const kept = goesOn ? withStamp(final, { wasAskedToGoOn: true }) : final;
    const step = this.stream.completeStep({ ...kept, content }, context);

    const refused = new Set<string | undefined>();
    for (const part of stored.values()) {
      const refusal =
        isRequest(part) && (toInputFaultResponse(part) ?? toUnknownToolResponse(part, [...schemas.keys()]));
      if (refusal) {
        step.addResponse(refusal);
        refused.add(refusal.toolResponse.ref);
      }
    }
    // A call that a plugin streamed and then dropped must not run.
    const whole = step.parts.filter(({ toolRequest }) => !toolRequest?.partial);
    const forGenkit = whole.map((part) =>
      isRequest(part) && refused.has(part.toolRequest.ref) ? asStandIn(part) : { ...part },
    );
    const message = { ...kept, content: goesOn ? [...forGenkit, { toolRequest: GO_ON_CALL }] : forGenkit };
    const provider = providerOf(this.modelName);
    return provider ? withStamp(message, { provider }) : message;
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
  if (isMissing) {
    return { ...call, toolRequest: { ...call.toolRequest, input: {} } };
  }
  return isString(input) ? withStamp(call, { isTextInput: true }) : call;
}

function asStandIn(call: RequestPart): Part {
  return withStamp(
    { ...call, toolRequest: { ...call.toolRequest, name: STAND_IN } },
    { toolName: call.toolRequest.name },
  );
}
