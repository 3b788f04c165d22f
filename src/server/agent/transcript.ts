// Messages as plain text, which any model can read, and whose length tells about how many tokens they are.
import type { Message, Part } from '../../genkit/protocol';
import { mediaIn } from '../files';
import { withoutEncryptedPages } from './quirks/requests';

const BYTES_OF_TOKEN = 4;
/** About what providers count for a picture. */
const TOKENS_OF_FILE = 1000;
/** A piece is never made smaller than this, however small the limit is. */
const MIN_PIECE_LENGTH = 1000;
const SPEAKERS = { system: 'System', user: 'User', model: 'Assistant', tool: 'Tools' };
/** Where to cut a text, best first. */
const BREAKS = ['\n', '. ', ' '];

export function estimateTokens(messages: Message[]): number {
  const parts = messages.flatMap(({ content }) => content);
  const texts = parts.flatMap((part) => [transcribePart(part), part.reasoning ?? '']);
  const bytes = texts.reduce((sum, text) => sum + Buffer.byteLength(text), 0);
  return Math.ceil(bytes / BYTES_OF_TOKEN) + mediaIn(parts).length * TOKENS_OF_FILE;
}

/** Some messages as text, which is read from its start in pieces. */
export class Transcript {
  private readonly texts: string[];

  constructor(messages: Message[]) {
    this.texts = messages.map(
      ({ role, content }) => `${SPEAKERS[role]}: ${content.map(transcribePart).filter(Boolean).join('\n')}\n\n`,
    );
  }

  static isSmallest(piece: string): boolean {
    return piece.length <= MIN_PIECE_LENGTH;
  }

  /** The `maxTokens` for a piece that is half as long. */
  static halve(piece: string): number {
    return piece.length / BYTES_OF_TOKEN / 2;
  }

  /** The next piece, which is empty at the end. Only a message that is too long for one piece is cut. */
  peek(maxTokens: number): string {
    const maxLength = Math.max(Math.floor(maxTokens * BYTES_OF_TOKEN), MIN_PIECE_LENGTH);
    let piece = '';
    for (const text of this.texts) {
      if (piece.length + text.length > maxLength) {
        return piece || cutAtBreak(text.slice(0, maxLength));
      }
      piece += text;
    }
    return piece;
  }

  /** Goes on after a piece. */
  pass({ length }: string): void {
    for (let left = length; left > 0; ) {
      const text = this.texts.shift() ?? '';
      this.texts.unshift(...(text.length > left ? [text.slice(left)] : []));
      left -= text.length;
    }
  }
}

/** No summariser gets a file's bytes, and Genkit would look a resource up. */
export function withFilesAsNotes({ role, content }: Message): Message {
  const asNote = (part: Part): Part => {
    const { media, resource, toolResponse } = part;
    if (toolResponse?.content) {
      return { ...part, toolResponse: { ...toolResponse, content: toolResponse.content.map(asNote) } };
    }
    return media || resource ? { text: transcribePart(part) } : part;
  };
  return { role, content: content.map(asNote) };
}

function cutAtBreak(text: string): string {
  const end = BREAKS.map((mark) => text.lastIndexOf(mark) + mark.length).find((at) => at > text.length / 2);
  return text.slice(0, end);
}

function transcribePart(part: Part): string {
  const { text, media, toolRequest, toolResponse, data, resource } = withoutEncryptedPages(part);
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
