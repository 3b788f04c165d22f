import { AsyncLocalStorage } from 'node:async_hooks';
import type { RequestPart, ResponsePart, SessionState } from '../../../genkit/protocol';
import type { CallModel, HookContext, ModelRequest, ModelResponse } from '../../calls/model-hook';
import type { ChatSnapshot } from '../store/snapshot-header';

export type CallGenerate = (context: HookContext) => Promise<ModelResponse>;
export type CallTool = (request: RequestPart, context: HookContext<unknown>) => Promise<ResponsePart | undefined>;

/** Genkit's session, as far as a draft reads it. */
export interface LiveSession {
  getCustom(): unknown;
  getArtifacts(): SessionState['artifacts'];
}

/** What our middleware and our store do, at one place in a turn. Without a hook, a call just passes through. */
export interface Scope {
  /** The agent reads this in place of a stored snapshot, and its own save goes nowhere. */
  prepared?: ChatSnapshot;
  generate?(context: HookContext, next: CallGenerate, session: () => LiveSession): Promise<ModelResponse>;
  model?(request: ModelRequest, context: HookContext, next: CallModel): Promise<ModelResponse>;
  tool?(request: RequestPart, context: HookContext<unknown>, next: CallTool): Promise<ResponsePart | undefined>;
}

/** Genkit gives its hooks no context that reaches all of them. */
export const scope = new AsyncLocalStorage<Scope>();
