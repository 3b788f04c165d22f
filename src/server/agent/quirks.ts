// What we lean on that Genkit and its plugins do not promise. test/server/quirks.test.ts has a test for each.

import type { Action, ActionContext } from 'genkit';
import type { Agent } from 'genkit/beta';
import type { Usage } from '../../formats/answer-metadata';
import { readStamp } from '../../formats/stamp';
import { isRequest, isResponse, kindOf, saysSomething, signatureOf } from '../../genkit/parts';
import type { Message, Part, RequestPart, ResponsePart, Resume, SessionState } from '../../genkit/protocol';
import { fieldsOf, isString } from '../../util/json';
import {
  type CallModel,
  finishReasonIn,
  type HookContext,
  type ModelRequest,
  type ModelResponse,
  messageIn,
} from '../genkit-route/complete-tool-calls';

/**
 * Genkit fails a whole round for a tool that it does not know, before any hook. So a call that must not run is given
 * this name, and our tool hook answers it. No model is told of this tool, and it never runs.
 */
export const STAND_IN = 'genkitChatStandIn';

/** One round of a `generate`: a model call, and the tools that it asks for. */
export interface Envelope {
  request: {
    messages: Message[];
    model?: string;
    config?: unknown;
    tools?: string[];
    use?: { name: string }[];
    resume?: Resume;
    output?: { jsonSchema?: unknown };
  };
}

export type CallGenerate = (envelope: Envelope, context: HookContext) => Promise<ModelResponse>;
export type CallTool = (request: RequestPart, context: HookContext<unknown>) => Promise<ResponsePart | undefined>;

/** Genkit instantiates middleware once for each `generate`, and enters `generate` again for each of its rounds. */
export interface Hooks {
  tools?: object[];
  generate(envelope: Envelope, context: HookContext, next: CallGenerate): Promise<ModelResponse>;
  model(request: ModelRequest, context: HookContext, next: CallModel): Promise<ModelResponse>;
  tool?(request: RequestPart, context: HookContext<unknown>, next: CallTool): Promise<ResponsePart | undefined>;
}

export interface LiveSession {
  sessionId: string;
  getCustom(): unknown;
  getArtifacts(): SessionState['artifacts'];
  addMessages(messages: Message[]): void;
  setMessages(messages: Message[]): void;
}

/** What `instantiate` gets. Its registry is this `generate`'s own. */
export interface GenkitAi {
  currentSession(): LiveSession;
  currentContext(): ActionContext | undefined;
  generate(options: object): Promise<ModelResponse & { text: string }>;
  registry: { lookupAction(key: string): Promise<unknown> };
}

const mendedSessions = new WeakSet<LiveSession>();

/** The running agent's session. With an `output` schema Genkit gives it messages that hold a parser, and then fails to clone them. */
export function findSession(ai: GenkitAi): LiveSession | undefined {
  const session = tryCurrentSession(ai);
  if (session && !mendedSessions.has(session)) {
    mendedSessions.add(session);
    for (const name of ['addMessages', 'setMessages'] as const) {
      const original = session[name].bind(session);
      session[name] = (messages) =>
        original(messages.map(({ role, content, metadata }) => ({ role, content, metadata })));
    }
  }
  return session;
}

function tryCurrentSession(ai: GenkitAi): LiveSession | undefined {
  try {
    return ai.currentSession();
  } catch {
    // It throws outside an agent.
    return undefined;
  }
}

export interface ToolFacts {
  isIdempotent: boolean;
  /** True if the `agents` middleware may have added it, to run a sub-agent. */
  mayDelegate: boolean;
  /** The JSON schema of an output that a client may give, or false if it may give none. */
  readClientOutput(): Promise<Record<string, unknown> | false>;
}

/** A tool's own `metadata` is on its action. The model knows a tool by the last piece of its key, and middleware's have none. */
export async function toolNamed(
  name: string,
  { registry }: Pick<GenkitAi, 'registry'>,
  { tools = [], use = [] }: Pick<Envelope['request'], 'tools' | 'use'>,
): Promise<ToolFacts> {
  const ownKey = tools.find((each) => each === name || each.endsWith(`/${name}`));
  const key = ownKey ?? name;
  const keys = key.startsWith('/') ? [key] : [`/tool/${key}`, `/tool.v2/${key}`];
  const actions = await Promise.all(keys.map((each) => registry.lookupAction(each).catch(() => undefined)));
  const action: Partial<Action['__action']> = Object(actions.find(Boolean)).__action ?? {};
  return {
    isIdempotent: action.metadata?.idempotent === true,
    mayDelegate: !ownKey && use.some((middleware) => middleware.name === 'agents'),
    readClientOutput: () => readClientOutput(action),
  };
}

/** `defineInterrupt` leaves no other mark than that its tool cannot be restarted. A multipart tool's schema is Genkit's own. */
async function readClientOutput({ metadata, outputSchema, outputJsonSchema }: Partial<Action['__action']>) {
  if (metadata?.answeredByClient !== true && metadata?.tool?.restartable !== false) {
    return false;
  }
  const { toJsonSchema } = await import('genkit/schema');
  const schema = metadata.tool?.multipart ? {} : toJsonSchema({ schema: outputSchema, jsonSchema: outputJsonSchema });
  return { ...schema };
}

/** Genkit's ended spans hold several copies of a prompt until their next export, which may be five seconds away. */
export async function releaseSpans(): Promise<void> {
  const { flushTracing } = await import('genkit/tracing');
  await flushTracing();
}

/** Genkit knows an interrupt by the error's name. */
export function interruptWith(metadata: object): Error {
  return Object.assign(new Error('The call waits for approval.'), { name: 'ToolInterruptError', metadata });
}

/** A tool gets `resumed` from its context, and middleware may read it from the request. */
export function withoutResumedFlag(
  request: RequestPart,
  context: HookContext<unknown>,
): [RequestPart, HookContext<unknown>] {
  const { resumed: _, ...metadata } = request.metadata ?? {};
  return [{ ...request, metadata }, Object.assign({ ...context }, { resumed: undefined, metadata })];
}

/** Genkit registers a prompt under the name of each agent but a custom one. */
export async function isCustomAgent(agent: Agent): Promise<boolean> {
  return !(await agent.__registry?.lookupAction(`/prompt/${agent.__action.name}`));
}

/**
 * An agent that is not custom puts a response's prompt into its session, which it then copies four times for a save
 * that goes nowhere. In a long chat that is worth avoiding.
 */
export function withoutPrompt(response: ModelResponse): ModelResponse {
  const { request } = fieldsOf(response);
  return request ? Object.assign({ ...response }, { request: { ...request, messages: [] } }) : response;
}

/** A chunk that `generate` made is a class instance, and one that an agent wrote by hand is not. */
export function isFromGenerate(chunk: object): boolean {
  return 'toJSON' in chunk;
}

type AroundModel = (
  name: string,
  request: ModelRequest,
  context: HookContext,
  model: CallModel,
) => Promise<ModelResponse>;
const AROUND_MODEL = Symbol('aroundModel');

/** A context whose model calls go through `around`, once `watchModels` has been given their `generate`. */
export function withAroundModel(context: HookContext, around: AroundModel): HookContext {
  return Object.assign({ [AROUND_MODEL]: around }, context);
}

/** No middleware comes between `fallback` and its model, but both that and the agent's model are looked up here. */
export function watchModels({ registry }: GenkitAi): void {
  const lookUp = registry.lookupAction.bind(registry);
  registry.lookupAction = async (key) => {
    const action = await lookUp(key);
    if (!key.startsWith('/model/') || typeof action !== 'function') {
      return action;
    }
    const model: CallModel = (request, context) => action(request, context);
    return new Proxy(action, {
      apply(_action, _this, [request, { [AROUND_MODEL]: around, ...context } = {}]) {
        return around ? around(key.slice('/model/'.length), request, context, model) : model(request, context);
      },
    });
  };
}
export const standInTool = { __action: { name: STAND_IN, description: STAND_IN } };

export function isPastMaxTurns(error: unknown): boolean {
  return hasText(error, 'ABORTED', 'Exceeded maximum tool call iterations');
}

/** Genkit looks up a message's resources before each model call, and ahead of any model hook. */
export function isUnknownResource(error: unknown): boolean {
  return hasText(error, 'NOT_FOUND', 'matching resource');
}

/** The `agents` middleware reports a sub-agent's failure as an output, with the raw text. */
export function subAgentFailureIn(output: unknown): string | undefined {
  const { response } = fieldsOf(output);
  return isString(response) && response.startsWith("Error calling agent '") ? response : undefined;
}

/** The payload of the error that `interrupt()` throws, or `undefined` for any other error. */
export function interruptIn(error: unknown): unknown {
  const { name, metadata } = fieldsOf(error);
  return name === 'ToolInterruptError' ? metadata || true : undefined;
}

/** What is wrong with an action's input, if that is why it failed. */
export function schemaProblemsIn(error: unknown): unknown[] | undefined {
  const { status, detail } = fieldsOf(error);
  const { errors } = fieldsOf(detail);
  return status === 'INVALID_ARGUMENT' && Array.isArray(errors) ? errors : undefined;
}

function hasText(error: unknown, status: string, text: string): boolean {
  return fieldsOf(error).status === status && String(fieldsOf(error).message).includes(text);
}

/** Gemini checks that the calls of the current turn are signed, and documents this for those of another model. */
const UNSIGNED_FOR_GEMINI = { thoughtSignature: 'skip_thought_signature_validator' };

/** The plugin that serves a model. A model that the app has defined by itself has none. */
export function providerOf(modelName: string): string | undefined {
  return /^([^/]+)\//.exec(modelName)?.[1];
}

/** A message that another provider wrote loses what only that one can read, and its calls get ids. */
export function forModel(prompt: Message[], modelName: string): Message[] {
  const provider = providerOf(modelName);
  const isGemini = /gemini/.test(modelName);
  const isClaude = /claude/.test(modelName);
  const isForeign = (message: Message | undefined) => {
    const writer = message?.role === 'model' ? readStamp(message).provider : provider;
    // Earlier releases noted no provider, but Gemini is the one whose calls lack ids.
    const lacksIds = () => message?.content.some(({ toolRequest }) => toolRequest && !toolRequest.ref);
    return writer ? writer !== provider : Boolean(provider && !isGemini && lacksIds());
  };

  const adapted = prompt.map((message, index) => {
    if (isForeign(message)) {
      return { ...message, content: withIds(withoutProviderParts(message.content, isGemini), index) };
    }
    const answersForeign = message.role === 'tool' && isForeign(prompt[index - 1]);
    return answersForeign ? { ...message, content: withIds(message.content, index - 1) } : message;
  });
  if (!provider) {
    return adapted;
  }
  const forPlugin = ({ content }: Message) =>
    content.filter((part) => !isClaude || isTakenByClaude(part)).map(withDataAsText);
  const staysInResult = (part: Part) => isGemini && ['googleai', 'vertexai'].includes(provider) && Boolean(part.media);
  return adapted
    .flatMap((message) => withResultContentApart(message, staysInResult))
    .map((message) => ({ ...message, content: forPlugin(message) }))
    .filter(({ content }) => content.length > 0);
}

/** Only Gemini's own plugins pass on the `content` of a multipart tool's result, and its API takes only files there. */
function withResultContentApart(message: Message, stays: (part: Part) => boolean): Message[] {
  const extras = message.content.flatMap(({ toolResponse }) => {
    const moved = toolResponse?.content?.filter((part) => !stays(part)) ?? [];
    return moved.length > 0 ? [{ text: `[The tool ${toolResponse?.name} also gave this.]` }, ...moved] : [];
  });
  if (extras.length === 0) {
    return [message];
  }
  const content = message.content.map((part) => {
    const kept = part.toolResponse?.content?.filter(stays);
    return isResponse(part)
      ? { ...part, toolResponse: { ...part.toolResponse, content: kept?.length ? kept : undefined } }
      : part;
  });
  return [
    { ...message, content },
    { role: 'user', content: extras },
  ];
}

export function isReasoning(part: Part): boolean {
  return kindOf(part) === 'reasoning' || part.custom?.redactedThinking !== undefined;
}

function withoutProviderParts(content: Part[], isGemini: boolean): Part[] {
  const firstCall = content.find(isRequest);
  return content.flatMap((part) => {
    const { metadata: _, custom, ...unsigned } = part;
    if (isReasoning(part) || !saysSomething(part)) {
      return [];
    }
    if (kindOf(unsigned) === undefined && custom) {
      // Such as the code that Gemini ran, which the screen shows.
      return { text: JSON.stringify(custom) };
    }
    return isGemini && part === firstCall ? { ...unsigned, metadata: UNSIGNED_FOR_GEMINI } : unsigned;
  });
}

/** Responses are in the order of their requests. An id follows from the call's place, so it is the same in each prompt. */
function withIds(content: Part[], messageIndex: number): Part[] {
  let count = 0;
  const nextId = () => `call_${messageIndex}_${count++}`;
  return content.map((part) => {
    if (isRequest(part)) {
      return { ...part, toolRequest: { ...part.toolRequest, ref: nextId() } };
    }
    return isResponse(part) ? { ...part, toolResponse: { ...part.toolResponse, ref: nextId() } } : part;
  });
}

/** Anthropic's plugin throws on an empty part even if it is signed, and on reasoning that is not. */
function isTakenByClaude(part: Part): boolean {
  return (part.text ?? part.reasoning) !== '' && (part.reasoning === undefined || Boolean(signatureOf(part)));
}

/** No provider's plugin takes a data part. */
function withDataAsText(part: Part): Part {
  return part.data === undefined || part.text !== undefined ? part : { text: JSON.stringify(part.data) };
}

/** The plugins of Anthropic and OpenAI throw a plain error for a file that they cannot send. */
export function isUnsupportedContent(error: unknown): boolean {
  return /Unsupported (media type|genkit part)/.test(String(fieldsOf(error).message));
}

/** No plugin and no provider has a status for a file that it cannot take. */
export function speaksOfFile(error: unknown): boolean {
  const words = String(fieldsOf(error).message).replace(/https?:\S+/g, '');
  return /(\b|_)(files?|images?|documents?|pdf|(media|mime|content)[ _-]?type)(\b|_)/i.test(words);
}

/** Plugins report these as a finish like any other, often with an empty message. */
export function findFlaw(response: ModelResponse): 'declined' | 'malformed' | undefined {
  const finishReason = finishReasonIn(response);
  const { stop_reason: claude, candidates, choices } = fieldsOf(response.raw ?? response.custom);
  const firstOf = (list: unknown) => fieldsOf(Array.isArray(list) ? list[0] : undefined);
  if (finishReason === 'blocked' || claude === 'refusal' || fieldsOf(firstOf(choices).message).refusal) {
    return 'declined';
  }
  const isBlank = !messageIn(response)?.content.some(saysSomething);
  const isUnexplained = finishReason === 'other' || finishReason === 'unknown';
  return firstOf(candidates).finishReason === 'MALFORMED_FUNCTION_CALL' || (isBlank && isUnexplained)
    ? 'malformed'
    : undefined;
}

/** Anthropic gives no total, and counts the tokens of its cache apart from the input. */
export function withTotal(usage: Usage): Usage {
  const { cache_read_input_tokens: cached, cache_creation_input_tokens: cacheWrites } = fieldsOf(usage.custom);
  const counts = [usage.inputTokens, usage.outputTokens, usage.thoughtsTokens, cached, cacheWrites];
  const sum = counts.reduce<number>((total, count) => total + (typeof count === 'number' ? count : 0), 0);
  return { ...(cached ? { cachedContentTokens: cached } : {}), ...usage, totalTokens: usage.totalTokens ?? sum };
}

export function addedUp(total: Usage, added: Usage | undefined): Usage {
  const sums = Object.entries(withTotal(added ?? {})).flatMap(([counter, count]) => {
    const soFar = total[counter];
    return typeof count === 'number' ? [[counter, count + (typeof soFar === 'number' ? soFar : 0)]] : [];
  });
  return { ...total, ...Object.fromEntries(sums) };
}
