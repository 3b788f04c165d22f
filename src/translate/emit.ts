import type { ProviderMetadata, UIMessageChunk } from 'ai';
import type { Metadata } from '../genkit/protocol';

export type Emit = (chunk: UIMessageChunk) => void;

export function withProviderMetadata(metadata: Metadata | undefined): { providerMetadata?: ProviderMetadata } {
  // Genkit's metadata is JSON, which is all that the SDK's type asks.
  return metadata ? { providerMetadata: { genkit: metadata } as ProviderMetadata } : {};
}

/** A chunk that only `ai` 7 has. The chat of `ai` 6 skips it. */
export function sinceAi7(chunk: {
  type: 'reset-step' | 'tool-approval-response';
  [field: string]: unknown;
}): UIMessageChunk {
  // Our types are those of `ai` 6, since they fit both majors.
  return chunk as unknown as UIMessageChunk;
}
