import type { FileUIPart } from 'ai';
import { isString } from '../json';
import type { Part } from '../protocol';

export type BlockKind = 'text' | 'reasoning';

/** What a part shows as. Tool requests and responses are none of these. */
export function kindOf(part: Part): BlockKind | 'attachment' | undefined {
  if (isString(part.text)) return 'text';
  if (isString(part.reasoning)) return 'reasoning';

  return (part.media ?? part.data ?? part.custom ?? part.resource) === undefined ? undefined : 'attachment';
}

/** Content that is neither text nor a tool call has the same shape as a UI part and as a chunk. */
export function attachmentOf(part: Part): FileUIPart | { type: 'data-genkit'; data: Part } {
  if (!part.media) return { type: 'data-genkit', data: part };
  const { url, contentType } = part.media;
  return { type: 'file', url, mediaType: contentType || /^data:([^;,]+)/.exec(url)?.[1] || 'application/octet-stream' };
}
