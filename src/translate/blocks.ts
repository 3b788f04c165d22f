import type { Metadata } from '../protocol';
import type { BlockKind } from './content';
import { type Emit, withProviderMetadata } from './types';

/** Turns runs of text or reasoning parts into blocks. One block is open at a time, so they keep their order. */
export class Blocks {
  readonly #emit: Emit;
  #count = 0;
  #open: { kind: BlockKind; id: string } | undefined;
  // Signatures come on empty parts, before their block (Anthropic) or after it (Gemini).
  #metadata: Partial<Record<BlockKind, Metadata>> = {};

  constructor(emit: Emit) {
    this.#emit = emit;
  }

  write(kind: BlockKind, delta: string, metadata: Metadata | undefined): void {
    if (metadata) this.#metadata[kind] = { ...this.#metadata[kind], ...metadata };
    if (!delta) return;
    if (this.#open?.kind !== kind) {
      this.close();
      this.#open = { kind, id: `${this.#count++}` };
      this.#emit({ type: `${kind}-start`, id: this.#open.id, ...withProviderMetadata(this.#metadata[kind]) });
    }
    this.#emit({ type: kind === 'text' ? 'text-delta' : 'reasoning-delta', id: this.#open.id, delta });
  }

  close(): void {
    if (!this.#open) return;
    const { kind, id } = this.#open;
    this.#emit({ type: `${kind}-end`, id, ...withProviderMetadata(this.#metadata[kind]) });
    this.#metadata[kind] = undefined;
    this.#open = undefined;
  }
}
