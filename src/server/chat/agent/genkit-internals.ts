// What we lean on that Genkit does not promise. test/server/chat/genkit-internals.test.ts has a test for each.
import type { ActionContext } from 'genkit';
import type { Agent } from 'genkit/beta';
import type { Message, RequestPart, ResponsePart, Resume, SessionState } from '../../../genkit/protocol';
import { fieldsOf, isString } from '../../../util/json';
import type { CallModel, HookContext, ModelRequest, ModelResponse } from '../../calls/model-hook';

/** One round of a `generate`: a model call, and the tools that it asks for. */
export interface Envelope {
  request: {
    messages: Message[];
    model?: string;
    config?: unknown;
    tools?: string[];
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

/** A tool's own `metadata` is on its action. The model knows a tool by the last piece of its key. */
export async function toolNamed(
  name: string,
  { registry }: GenkitAi,
  toolKeys: string[] = [],
): Promise<{ isIdempotent: boolean }> {
  const key = toolKeys.find((each) => each === name || each.endsWith(`/${name}`)) ?? name;
  const keys = key.startsWith('/') ? [key] : [`/tool/${key}`, `/tool.v2/${key}`];
  const actions = await Promise.all(keys.map((each) => registry.lookupAction(each).catch(() => undefined)));
  return {
    isIdempotent: actions.some((action) => fieldsOf(fieldsOf(Object(action).__action).metadata).idempotent === true),
  };
}

/** The agent marks what its prompt adds to the history, such as the system message and examples. */
export function isPreamble({ role, metadata }: Message): boolean {
  return role === 'system' || Boolean(metadata?.agentPreamble);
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

export type AroundModel = (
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

/**
 * Genkit fails a whole round for a tool that it does not know, before any hook. So a call that must not run is given
 * this name, and our tool hook answers it. No model is told of this tool, and it never runs.
 */
export const STAND_IN = 'genkitChatStandIn';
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
