import type { Metadata } from '../protocol';
import type { BlockKind } from './content';
import { type Emit, withProviderMetadata } from './types';

/** Turns runs of text or reasoning parts into blocks. One block is open at a time, so they keep their order. */
export function createBlocks(emit: Emit) {
  let count = 0;
  let id = '';
  let open: BlockKind | undefined;
  // Signatures come on empty parts, before their block (Anthropic) or after it (Gemini).
  const gathered: Partial<Record<BlockKind, Metadata>> = {};

  function add(kind: BlockKind, delta: string, metadata: Metadata | undefined): void {
    if (metadata) gathered[kind] = { ...gathered[kind], ...metadata };
    if (!delta) return;
    if (open !== kind) {
      close();
      open = kind;
      id = `${count++}`;
      emit({ type: `${kind}-start`, id, ...withProviderMetadata(gathered[kind]) });
    }
    emit({ type: kind === 'text' ? 'text-delta' : 'reasoning-delta', id, delta });
  }

  function close(): void {
    if (!open) return;
    emit({ type: `${open}-end`, id, ...withProviderMetadata(gathered[open]) });
    gathered[open] = undefined;
    open = undefined;
  }

  return { add, close };
}
