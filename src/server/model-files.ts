// The one step between a file and a model: its name, its real type, its text, or a note in its place.

import { readStamp, readTurnStamp, withoutStamp, withStamp } from '../formats/stamp';
import type { Message, Part } from '../genkit/protocol';
import { unpackQuestions } from '../history/questions';
import { isForModel } from '../history/ui-parts';
import { isString } from '../util/json';
import type { FileKind } from './file-kind';

/** A file, as `modelReads` is asked about it. */
export interface FileInfo {
  /** Empty if it has none, as a tool's or a model's. */
  filename: string;
  /** What its bytes show it to be. */
  mediaType: string;
  /** In bytes. It is 0 for a file by URL, which the server never fetches. */
  size: number;
}

export type FileContent = FileKind | { kind: 'by-url' | 'not-for-model' | 'missing' };

export type MediaPart = Part & { media: NonNullable<Part['media']> };

/** A question's stamp has the names of its files. This puts each on its part, which an agent may then move anywhere. */
export function withFilenames(message: Message): Message {
  const questions =
    message.role === 'user' && message.content.some(({ media }) => media) && readTurnStamp(message)?.questions;
  if (!questions) {
    return message;
  }
  const files = unpackQuestions(questions, message.content)
    .flatMap(({ parts }) => parts.filter(isForModel))
    .filter((part) => part.type === 'file');
  const content = message.content.map((part) => {
    const filename = part.media && part.media.url === files[0]?.url ? files.shift()?.filename : undefined;
    return isString(filename) ? withStamp(part, { filename }) : part;
  });
  return { ...message, content };
}

export function readFilename(part: Part): string {
  return readStamp(part).filename ?? '';
}

/** The name is written as JSON, so that it cannot pass for something else. */
export function mentionFile(filename: string): string {
  return filename ? `The file ${JSON.stringify(filename)}` : 'A file';
}

/** What a model gets for a file. `url` has its bytes, or is where they are. */
export function toModelParts(part: MediaPart, info: FileInfo, content: FileContent, url: () => string): Part[] {
  const file = mentionFile(info.filename);
  switch (content.kind) {
    case 'missing':
      return [{ text: `[${file} was here, but it is no longer stored.]` }];
    case 'empty':
      return [{ text: `[${file} is attached, and it is empty.]` }];
    case 'not-for-model':
      return [{ text: `[${file} is attached: ${info.mediaType}, ${info.size} bytes. Only a tool can read it.]` }];
    case 'undecodable':
      return [{ text: `[${file} is left out, because its text is neither UTF-8 nor UTF-16.]` }];
    case 'text':
      return [{ text: `[${file} begins, as ${info.mediaType}.]\n${content.text}\n[The file ends.]` }];
    default: {
      const media = { ...part.media, url: url(), contentType: info.mediaType || undefined };
      const label = info.filename ? [{ text: `[${file} follows.]` }] : [];
      return [...label, { ...part, media, metadata: withoutStamp(part.metadata) }];
    }
  }
}
