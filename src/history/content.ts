// The content of one part, in both directions.

import { kindOf, signatureOf } from '../genkit/parts';
import type { Part } from '../genkit/protocol';
import { toAttachment } from '../translate/chunks';
import { isRecord } from '../util/json';
import { isToolPart, readGenkitMetadata, requestOf, type UIPart } from './ui-parts';

/** What a part holds for the model. For a tool part that is its request. */
export function toContent(part: UIPart): Part[] {
  if (isToolPart(part)) {
    return [{ toolRequest: requestOf(part) }];
  }
  switch (part.type) {
    case 'text':
      return [{ text: part.text }];
    case 'reasoning':
      return part.text ? [{ reasoning: part.text }] : [];
    case 'file':
      return [{ media: { url: part.url, contentType: part.mediaType } }];
    case 'data-genkit':
      return isRecord(part.data) ? [part.data] : [];
    default:
      return [];
  }
}

/** The same with its Genkit metadata, such as a signature. */
export function toSignedContent(part: UIPart): Part[] {
  const metadata = readGenkitMetadata(part);
  return toContent(part)
    .map((content) => (metadata ? { ...content, metadata } : content))
    .filter(isAcceptedBack);
}

/** Anthropic streams an empty signature, and refuses reasoning that comes back with it. */
export function isAcceptedBack(part: Part): boolean {
  return signatureOf(part) !== '';
}

/** Maps a part that is no tool request or response. */
export function contentToUI(part: Part): UIPart[] {
  const kind = kindOf(part);
  if (!kind) {
    return [];
  }
  if (kind === 'attachment') {
    return [toAttachment(part)];
  }
  // An empty part matters only for the signature on it.
  return part[kind] || part.metadata ? [{ type: kind, text: part[kind] ?? '' }] : [];
}
