import type { UIMessage } from 'ai';
import type { MessageData, Part } from 'genkit';
import { fieldsOf, isRecord } from '../json';
import { contentOf } from './to-genkit';
import { hasOutput, identityOf, isToolPart, type UIPart } from './ui-parts';

/** Maps one UI part to Genkit parts. A tool part with an output gives its request and its response. */
export function mapUIPartToGenkit(part: UIPart): Part[] {
  const parts = contentOf(part);
  if (isToolPart(part) && hasOutput(part)) parts.push({ toolResponse: { ...identityOf(part), output: part.output } });
  const { metadata } = fieldsOf(part);
  // Genkit types a part as a union with one member for each field. Ours set one field, but do not say so.
  return parts.map((content) => (isRecord(metadata) ? { ...content, metadata } : content)) as Part[];
}

/** Maps one UI message to one Genkit message. For a history that a model accepts, use `toGenerateOptions`. */
export function mapUIMessageToGenkit({ role, parts }: UIMessage): MessageData {
  return {
    role: role === 'assistant' ? 'model' : role === 'system' ? role : 'user',
    content: parts.flatMap(mapUIPartToGenkit),
  };
}
