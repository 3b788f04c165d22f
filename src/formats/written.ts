// What server code has written to an answer with `chats.write`. See docs/formats.md before a change.

import type { UIMessageChunk } from 'ai';
import * as v from 'valibot';
import { UIChunkSchema } from './ui-message';

export const WrittenSchema = v.object({
  chunk: UIChunkSchema,
  /** How many other parts its step had by then, the `step-start` included. Without this it comes last. */
  at: v.optional(v.number()),
});

export type Written = v.InferOutput<typeof WrittenSchema>;

/** The same for two chunks if the later takes the place of the earlier. */
export function toPartKey(chunk: UIMessageChunk): string | undefined {
  return chunk.type.startsWith('data-') && 'id' in chunk && chunk.id !== undefined
    ? JSON.stringify([chunk.type, chunk.id])
    : undefined;
}
