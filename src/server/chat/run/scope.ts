import { AsyncLocalStorage } from 'node:async_hooks';
import type { ChatSnapshot } from '../store/snapshots';
import type { AgentRun } from './agent-run';
import type { Generation } from './generation';
import type { ToolCall } from './tool-call';

/** Where in a turn the code is running. Genkit gives its hooks no context that reaches all of them. */
export type Scope =
  /** The agent is only being asked to transform a snapshot. */
  | { kind: 'reading'; snapshot: ChatSnapshot }
  | { kind: 'agent'; snapshot: ChatSnapshot; run: AgentRun }
  | { kind: 'generation'; generation: Generation }
  /** Whatever generates here is a sub-agent. */
  | { kind: 'tool'; call: ToolCall };

export const scope = new AsyncLocalStorage<Scope>();
