import { isRecord } from '../json';
import type { Part } from '../protocol';
import { genkitMetadataOf, identityOf, isToolPart, type UIPart } from './ui-parts';

/** What a part holds for the model. For a tool part that is its request. */
export function contentOf(part: UIPart): Part[] {
  if (isToolPart(part)) return [{ toolRequest: { ...identityOf(part), input: part.input } }];
  if (part.type === 'text') return [{ text: part.text }];
  if (part.type === 'reasoning' && part.text) return [{ reasoning: part.text }];
  if (part.type === 'file') return [{ media: { url: part.url, contentType: part.mediaType } }];
  return part.type === 'data-genkit' && isRecord(part.data) ? [part.data] : [];
}

/** The same with its Genkit metadata, such as a signature. */
export function signedContentOf(part: UIPart): Part[] {
  const metadata = genkitMetadataOf(part);
  // Anthropic streams an empty signature, and refuses reasoning that comes back with it.
  return metadata?.thoughtSignature === ''
    ? []
    : contentOf(part).map((content) => ({ ...content, ...(metadata && { metadata }) }));
}
