import type { Message, PatchOperation } from '../protocol';

/** What a turn changed in the state of an agent without a store. */
export interface StateChange {
  /** How many messages to take off the end of the history before adding `messages`. */
  drop: number;
  messages: Message[];
  /** Applies to `{ custom, artifacts }`. */
  patch: PatchOperation[];
}

/**
 * `metadata.genkit` of an assistant message. Apps store it, so it is a format: see docs/formats.md.
 * The SDK merges metadata deeply, so a later value replaces an earlier one only as an array or a primitive.
 */
export interface AnswerMetadata {
  v?: 1;
  /** False until the agent has taken this answer into its history. */
  finished?: boolean;
  /** The snapshot that ends with this answer. */
  snapshotId?: string;
  /** The calls of the step that the agent waits on, in the order of its message. */
  open?: string[];
  /** Restarts that have been posted and not yet settled. */
  restarting?: string[];
  /** Only for an agent without a store. */
  change?: StateChange;
  /** Only from `toUIMessageStream`: Genkit's usage for the last model call. */
  usage?: { inputTokens?: number; outputTokens?: number; totalTokens?: number; [counter: string]: unknown };
}
