// Genkit's model middleware, in our own protocol types.
import type { Usage } from '../../formats/answer-summary';
import type { Message, ModelChunk } from '../../genkit/protocol';

export interface HookContext<Chunk = ModelChunk> {
  onChunk?: (chunk: Chunk) => void;
  abortSignal?: AbortSignal;
  /** Genkit calls it when an action starts, once that action's input has passed its schema. */
  onTraceStart?: () => void;
}

export interface ModelRequest {
  messages: Message[];
  tools?: { name: string; inputSchema?: { type?: unknown } | null }[];
}

export interface ModelResponse {
  message?: Message;
  candidates?: { message?: Message; finishReason?: string }[];
  finishReason?: string;
  usage?: Usage;
  /** The provider's own response is in one of these two. */
  raw?: unknown;
  custom?: unknown;
}

export type CallModel = (request: ModelRequest, context: HookContext) => Promise<ModelResponse>;

/** The Gemini and Anthropic plugins answer in the older form, which Genkit reads only if there is no `message`. */
export function messageIn(response: ModelResponse): Message | undefined {
  return response.message ?? response.candidates?.[0]?.message;
}

export function finishReasonIn(response: ModelResponse): string | undefined {
  return response.finishReason ?? response.candidates?.[0]?.finishReason;
}
