import type { UIMessage } from 'ai';
import { isRecord } from '../json';
import type { Message, Part } from '../protocol';
import { identityOf, isToolPart, mappedMetadataOf, type ToolPart, type UIPart } from './ui-parts';

export function toGenkitParts(part: UIPart): Part[] {
  const metadata = mappedMetadataOf(part);
  return contentOf(part).map((content) => (metadata ? { ...content, metadata } : content));
}

export function toGenkitMessage({ role, parts }: Pick<UIMessage, 'role' | 'parts'>): Message {
  return {
    role: role === 'assistant' ? 'model' : role === 'system' ? role : 'user',
    content: parts.flatMap(toGenkitParts),
  };
}

export function hasOutput(part: ToolPart): boolean {
  return part.output !== undefined || part.state === 'output-available';
}

function contentOf(part: UIPart): Part[] {
  if (isToolPart(part)) {
    const request = { toolRequest: { ...identityOf(part), input: part.input } };
    return hasOutput(part) ? [request, { toolResponse: { ...identityOf(part), output: part.output } }] : [request];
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
