import type { UIMessage } from 'ai';
import type { MessageData, Part } from 'genkit';
import { toContent } from '../history/content';
import { hasOutput, identityOf, isToolPart, type UIPart } from '../history/ui-parts';
import { fieldsOf, isRecord } from '../util/json';

/**
 * Maps one UI part to Genkit parts. A tool part with an output gives its request and its response. Steps, sources and
 * the app's own `data-*` parts give none.
 */
export function mapUIPartToGenkit(part: UIPart): Part[] {
  const parts = toContent(part);
  if (isToolPart(part) && hasOutput(part)) {
    parts.push({ toolResponse: { ...identityOf(part), output: part.output } });
  }
  const { metadata } = fieldsOf(part);
  // Genkit types a part as a union with one member for each field. Ours set one field, but do not say so.
  return parts.map((content) => (isRecord(metadata) ? { ...content, metadata } : content)) as Part[];
}

/**
 * Maps one UI message to one Genkit message. For a history that a model accepts, use `toGenerateOptions`.
 *
 * @example
 * mapUIMessageToGenkit({ id: '1', role: 'user', parts: [{ type: 'text', text: 'Hi' }] });
 * // { role: 'user', content: [{ text: 'Hi' }] }
 */
export function mapUIMessageToGenkit({ role, parts }: UIMessage): MessageData {
  const content = parts.flatMap(mapUIPartToGenkit);
  if (role === 'assistant') {
    return { role: 'model', content };
  }
  return { role: role === 'system' ? role : 'user', content };
}
