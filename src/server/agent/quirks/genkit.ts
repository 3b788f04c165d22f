// What we lean on that Genkit does not promise. test/server/quirks.test.ts has a test for each.

import type { Action, ActionContext } from 'genkit';
import type { Agent } from 'genkit/beta';
import type { Message, RequestPart, ResponsePart, Resume, SessionState } from '../../../genkit/protocol';
import { copyAsJson, fieldsOf, isString } from '../../../util/json';
import type { CallModel, HookContext, ModelRequest, ModelResponse } from '../../genkit-route/complete-tool-calls';

/**
 * Genkit fails a whole round for a tool that it does not know, before any hook. So a call that must not run is given
 * this name, and our tool hook answers it. No model is told of this tool, and it never runs.
 */
export const STAND_IN = 'genkitChatStandIn';

/** Genkit asks the model again only after a call. With this one it goes on after a pause, and counts that toward `maxTurns`. */
export const GO_ON_CALL = { name: STAND_IN, ref: 'genkitChatGoOn' };

/** Genkit fills this in only after our hooks. */
export const DEFAULT_MAX_TURNS = 5;

/** One round of a `generate`: a model call, and the tools that it asks for. */
export interface Envelope {
  /** How many of `maxTurns` are used. */
  currentTurn: number;
  request: {
    messages: Message[];
    model?: string;
    config?: unknown;
    tools?: string[];
    use?: { name: string }[];
    resume?: Resume;
    maxTurns?: number;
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

/** A request on its way to a model, after all middleware. */
export interface ModelVisit {
  name: string;
  request: ModelRequest;
  context: HookContext;
  model: CallModel;
}

export type AroundModel = (visit: ModelVisit) => Promise<ModelResponse>;
const AROUND_MODEL = Symbol('aroundModel');
type WatchedContext = HookContext & { [AROUND_MODEL]?: AroundModel };

/** A context whose model calls go through `around`, once `watchActions` has been given their `generate`. */
export function withAroundModel(context: HookContext, around: AroundModel): HookContext {
  return Object.assign({ [AROUND_MODEL]: around }, context);
}

/**
 * No middleware comes between `fallback` and its model, and Genkit turns a `Date` in a tool's result into `{}` before
 * any middleware sees it. But a `generate` looks up its models and tools here.
 */
export function watchActions(
  { registry }: GenkitAi,
  completeContext: (request: ModelRequest, given: HookContext) => WatchedContext,
): void {
  const lookUp = registry.lookupAction.bind(registry);
  registry.lookupAction = async (key) => {
    const action = await lookUp(key);
    if (typeof action !== 'function') {
      return action;
    }
    if (key.startsWith('/model/')) {
      const name = key.slice('/model/'.length);
      const model: CallModel = (request, context) => action(request, context);
      return new Proxy(action, {
        apply(_action, _this, [request, given = {}]) {
          const { [AROUND_MODEL]: around, ...context } = completeContext(request, given);
          return around ? around({ name, request, context, model }) : model(request, context);
        },
      });
    }
    const apply = async (_action: unknown, _this: unknown, given: unknown[]) =>
      copyAsJson({ output: await action(...given) }).output;
    return key.startsWith('/tool') ? new Proxy(action, { apply }) : action;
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

/**
 * Whether an action that has begun failed over what its function returned. Genkit makes JSON of that inside the action,
 * and checks it against the `outputSchema` afterwards, where an error no longer gets a `traceId`.
 */
export function isAboutResult(error: unknown): boolean {
  const { name, message, traceId, stack } = fieldsOf(error);
  const isNoJson = name === 'TypeError' && /serialize (a )?BigInt|circular structure|cyclic/.test(String(message));
  if (traceId === undefined) {
    return isNoJson || schemaProblemsIn(error) !== undefined;
  }
  // A result's `toJSON` or getter may throw anything.
  if (/at JSON\.stringify .*\n.*@genkit-ai/.test(String(stack))) {
    return true;
  }
  // The tool's own `JSON.stringify` throws the same. In a bundle the stack cannot tell, and "it ran" is the safer word.
  const frames = String(stack).match(/^\s+at .*:\d+.*$/gm) ?? [];
  return isNoJson && frames.findIndex((frame) => frame.includes('@genkit-ai')) <= 0;
}

function hasText(error: unknown, status: string, text: string): boolean {
  return fieldsOf(error).status === status && String(fieldsOf(error).message).includes(text);
}
