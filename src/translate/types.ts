import type { ProviderMetadata, UIMessageChunk } from 'ai';
import type { Metadata } from '../protocol';

export type Emit = (chunk: UIMessageChunk) => void;

/** Picks the interrupts to show as approval requests: by tool name, or with a function. */
export type NeedsApproval =
  readonly string[] | ((call: { toolName: string; input: unknown; interrupt: Interrupt }) => boolean);

/** What a tool passed to `interrupt()`, or `true` if it passed nothing. */
export type Interrupt = true | Metadata;

/** A call of the message that a turn continues. */
export interface ResumedCall {
  id: string;
  name: string;
  ref?: string;
  /** Not so for a call that ran beside the interrupts. */
  interrupted?: boolean;
  /** What to show once the server has taken the answer. Absent for a restart, whose result is still to come. */
  confirmation?: UIMessageChunk[];
}

export function withProviderMetadata(metadata: Metadata | undefined): { providerMetadata?: ProviderMetadata } {
  // Genkit's metadata is JSON, which is all that the SDK's type asks.
  return metadata ? { providerMetadata: { genkit: metadata } as ProviderMetadata } : {};
}
