import type { FileUIPart } from 'ai';
import type { Part } from '../genkit/protocol';

/** Content that is neither text nor a tool call has the same shape as a UI part and as a chunk. */
export function toAttachment(part: Part): FileUIPart | { type: 'data-genkit'; data: Part } {
  if (!part.media) {
    return { type: 'data-genkit', data: part };
  }
  const { url, contentType } = part.media;
  const typeInUrl = /^data:([^;,]+)/.exec(url)?.[1];
  return { type: 'file', url, mediaType: contentType || typeInUrl || 'application/octet-stream' };
}
