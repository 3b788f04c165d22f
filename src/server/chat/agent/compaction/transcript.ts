// Messages as plain text. Any model can read that, whichever provider wrote them and whatever tools they call.
import type { Message, Part } from '../../../../genkit/protocol';
import { mediaIn } from '../../files/media';

export const LENGTH_OF_TOKEN = 4;
/** About what providers count for a picture. */
const TOKENS_OF_FILE = 1000;

const SPEAKERS = { system: 'System', user: 'User', model: 'Assistant', tool: 'Tools' };

export function estimateTokens(messages: Message[]): number {
  const parts = messages.flatMap(({ content }) => content);
  const length = parts.reduce((sum, part) => sum + transcribePart(part).length + (part.reasoning?.length ?? 0), 0);
  return length / LENGTH_OF_TOKEN + mediaIn(parts).length * TOKENS_OF_FILE;
}

/** The transcript in pieces of at most `maxLength`. Only a message that is longer than that is cut in two. */
export function transcribe(messages: Message[], maxLength: number): string[] {
  const pieces = [''];
  for (const { role, content } of messages) {
    const text = `${SPEAKERS[role]}: ${content.map(transcribePart).filter(Boolean).join('\n')}\n\n`;
    for (let start = 0; start < text.length; start += maxLength) {
      const slice = text.slice(start, start + maxLength);
      const last = pieces.pop() ?? '';
      pieces.push(...(last.length + slice.length > maxLength ? [last, slice] : [last + slice]));
    }
  }
  // A cut may have parted a surrogate pair, which providers refuse.
  return pieces.filter(Boolean).map((piece) => piece.replace(/^\p{Cs}|\p{Cs}$/gu, ''));
}

function transcribePart({ text, media, toolRequest, toolResponse, data, resource }: Part): string {
  if (toolRequest) {
    return `[calls ${toolRequest.name} with ${JSON.stringify(toolRequest.input)}]`;
  }
  if (toolResponse) {
    return [
      `[${toolResponse.name} gave ${JSON.stringify(toolResponse.output)}]`,
      ...(toolResponse.content ?? []).map(transcribePart),
    ].join('\n');
  }
  return media ? `[a file of type ${media.contentType}]` : (text ?? JSON.stringify(data ?? resource) ?? '');
}
