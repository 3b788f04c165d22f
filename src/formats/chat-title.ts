import type { Message } from '../genkit/protocol';
import { readTurnStamp } from './stamp';

const MAX_TITLE_LENGTH = 80;

/** A chat's title until it is renamed: the start of its first question, or the name of that question's file. */
export function deriveTitle(messages: Message[]): string {
  const first = messages.find(({ role }) => role === 'user');
  const parts = readTurnStamp(first ?? {})?.questions[0]?.parts ?? [];
  const text = first?.content.map((part) => part.text ?? '').join(' ') ?? '';
  const fileName = parts.find((part) => part.type === 'file')?.filename;
  return shorten(text) || shorten(String(fileName ?? '')) || 'Untitled';
}

/** Without line breaks, control characters and halves of surrogate pairs. */
export function asOneLine(text: string): string {
  return text.replace(/[\s\p{Cc}\p{Cs}]+/gu, ' ').trim();
}

/** It never cuts an emoji or an accented letter in two. */
function shorten(text: string): string {
  // Far more than a title is enough to get one, whatever white space it holds.
  const line = asOneLine(text.trimStart().slice(0, 100 * MAX_TITLE_LENGTH));
  if (line.length <= MAX_TITLE_LENGTH) {
    return line;
  }
  return line.slice(0, new Intl.Segmenter().segment(line).containing(MAX_TITLE_LENGTH)?.index).trimEnd();
}
