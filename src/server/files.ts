import { createHash } from 'node:crypto';
import type { UIMessage } from 'ai';
import { type FileStore, fileNamedBy, isReference, referenceTo, type StoredFile } from '../formats/files';
import { readStamp, withStamp } from '../formats/stamp';
import { GenkitChatError } from '../genkit/errors';
import { type Message, type Part, PartSchema } from '../genkit/protocol';
import type { UIPart } from '../history/ui-parts';
import { fieldsOf, isString } from '../util/json';
import { read } from '../util/schema';
import { countDataBytes, isDataUrl, parseDataUrl, toDataUrl } from './data-url';
import { badRequest, publicError } from './errors';
import { identifyFile } from './file-kind';
import {
  type FileContent,
  type FileInfo,
  type MediaPart,
  readFilename,
  toModelParts,
  withFilenames,
} from './model-files';

/** A file of the chat, for a tool. */
export interface ChatFile {
  /** Empty if it has none, as a tool's or a model's. */
  filename: string;
  /** What its bytes show it to be. */
  mediaType: string;
  /** As its message holds it: a reference, a `data:` URL, or the URL that it was sent by. */
  url: string;
  /** The bytes as they were sent. It rejects for a file by URL. */
  bytes(): Promise<Uint8Array>;
}

interface PreparedFile {
  info: FileInfo;
  kind: FileContent['kind'];
  /** What a model gets. */
  parts: Part[];
}

/** `modelReads` leaves a file to tools, so it does not hold for a model that a tool asks. */
type Reader = 'agent' | 'tool';

interface FileRules {
  /** Without a store, files stay in their messages. */
  files?: FileStore | undefined;
  modelReads?: ((file: FileInfo) => boolean | PromiseLike<boolean>) | undefined;
}

/** The files of one turn: references in all that is stored and streamed, and their content in what a model gets. */
export class TurnFiles {
  private readonly store: FileStore | undefined;
  /** These two are by reference. */
  private readonly received = new Map<string, { fileId: string; file: StoredFile }>();
  private readonly puts = new Map<string, Promise<void>>();
  /** These two hold only stored files. One that is in its message is read anew, since its URL would make a costly key. */
  private readonly prepared = new Map<string, Promise<PreparedFile>>();
  private readonly infos = new Map<string, FileInfo>();

  constructor(
    private readonly rules: FileRules,
    private readonly chatId: string,
  ) {
    this.store = rules.files;
  }

  /** A client's question with references. Nothing is stored yet, since its turn may be refused. */
  readonly inQuestion = (question: UIMessage): UIMessage => {
    const parts = question.parts.map((part): UIPart => {
      if (part.type === 'file' && isString(part.url)) {
        return { ...part, url: this.referenceFor(part) };
      }
      const content = part.type === 'data-genkit' ? read(PartSchema, part.data) : undefined;
      return content?.media ? ({ ...part, data: this.withReferences([content])[0] } as UIPart) : part;
    });
    return { ...question, parts };
  };

  withReferences<Each extends Part>(parts: Each[]): Each[] {
    return this.store
      ? mapMedia(parts, (part) => withUrl(part, this.referTo(part.media.url, part.media.contentType) ?? part.media.url))
      : parts;
  }

  /** The URL that a file part is stored under. */
  referenceFor({ url, mediaType, filename }: { url: string; mediaType: string; filename?: string }): string {
    return this.referTo(url, mediaType, filename) ?? malformed();
  }

  /** Stores the files that these parts refer to. Gives nothing if there is none to wait for. */
  put(parts: Part[]): Promise<unknown> | undefined {
    const puts = mediaIn(parts).flatMap(({ media: { url } }) => {
      const { fileId, file } = this.received.get(url) ?? {};
      if (this.store && fileId && file && !this.puts.has(url)) {
        this.puts.set(url, this.store.put(this.chatId, fileId, file));
      }
      return this.puts.get(url) ?? [];
    });
    return puts.length > 0 ? Promise.all(puts) : undefined;
  }

  /** Resolves once no put is under way. */
  async settled(): Promise<void> {
    await Promise.allSettled(this.puts.values());
  }

  /** A file that was put after its chat's delete would stay for good. */
  async removeAfterDelete(): Promise<void> {
    if (this.puts.size > 0) {
      await this.settled();
      await this.store?.deleteAll(this.chatId);
    }
  }

  /** The messages as a model gets them. A stored file is read once, however many prompts hold it. */
  async forModel(messages: Message[], reader: Reader = 'agent'): Promise<Message[]> {
    const prompt: Message[] = [];
    for (const message of messages) {
      prompt.push(
        hasMedia(message.content) ? { ...message, content: await this.toModelParts(message.content, reader) } : message,
      );
    }
    return prompt;
  }

  /** Refuses a question's file that would reach the model garbled, or not at all. */
  async assertAreReadable(questions: Message[]): Promise<void> {
    for (const part of namedFilesIn(questions)) {
      const { info, kind } = await this.prepare(part);
      if (kind === 'undecodable') {
        const text = `The text of ${JSON.stringify(info.filename.slice(0, 200) || 'a file')} cannot be read. Save it as UTF-8, and send it again.`;
        throw publicError('INVALID_ARGUMENT', text, { reason: 'file' });
      }
    }
  }

  /** The size of the files in these messages, each as often as it is there. It stops counting once that is above `max`. */
  async countBytes(messages: Message[], max: number): Promise<number> {
    let total = 0;
    for (const part of namedFilesIn(messages)) {
      const { url } = part.media;
      total += isReference(url) ? (await this.prepare(part)).info.size : countDataBytes(url);
      if (total > max) {
        break;
      }
    }
    return total;
  }

  /** A file for a tool. Its bytes are not kept, since a chat may have more files than any prompt. */
  async describe(part: MediaPart): Promise<ChatFile> {
    const info = (isReference(part.media.url) && this.infos.get(toKey(part))) || (await this.inspect(part)).info;
    const bytes = async () => {
      const file = await this.load(part);
      if (!file) {
        throw new GenkitChatError(
          'NOT_FOUND',
          `The server does not have the bytes of ${info.filename || 'that file'}.`,
        );
      }
      return file.bytes;
    };
    return { filename: info.filename, mediaType: info.mediaType, url: part.media.url, bytes };
  }

  // One at a time, so that a chat full of files takes one connection.
  private async toModelParts(parts: Part[], reader: Reader): Promise<Part[]> {
    const given: Part[] = [];
    for (const part of parts) {
      const { toolResponse } = part;
      if (toolResponse?.content) {
        given.push({
          ...part,
          toolResponse: { ...toolResponse, content: await this.toModelParts(toolResponse.content, reader) },
        });
      } else {
        given.push(...(isMedia(part) ? (await this.prepare(part, reader)).parts : [part]));
      }
    }
    return given;
  }

  private prepare(part: MediaPart, reader: Reader = 'agent'): Promise<PreparedFile> {
    if (!isReference(part.media.url)) {
      return this.read(part, reader);
    }
    const key = reader + toKey(part);
    const prepared = this.prepared.get(key) ?? this.read(part, reader);
    this.prepared.set(key, prepared);
    return prepared;
  }

  private async read(part: MediaPart, reader: Reader): Promise<PreparedFile> {
    const { url } = part.media;
    const { file, found, info } = await this.inspect(part);
    const isMissing = !file && (isReference(url) || isDataUrl(url));
    const isForModel = isMissing || reader === 'tool' || ((await this.rules.modelReads?.({ ...info })) ?? true);
    const content: FileContent = isForModel
      ? (found ?? { kind: isMissing ? 'missing' : 'by-url' })
      : { kind: 'not-for-model' };
    const parts = toModelParts(part, info, content, () => (file ? toDataUrl({ ...file, ...info }) : url));
    return { info, kind: content.kind, parts };
  }

  private async inspect(part: MediaPart) {
    const { url, contentType = '' } = part.media;
    const filename = readFilename(part);
    const file = await this.load(part);
    const found = file && (await identifyFile({ ...file, mediaType: contentType || file.mediaType, filename }));
    const info = { filename, mediaType: found?.mediaType ?? contentType, size: file?.bytes.length ?? 0 };
    if (isReference(url)) {
      this.infos.set(toKey(part), info);
    }
    return { file, found, info };
  }

  /** Gives `undefined` for a file that is missing, malformed or only a URL. */
  private async load({ media: { url } }: MediaPart): Promise<StoredFile | undefined> {
    if (!isReference(url)) {
      return isDataUrl(url) ? parseDataUrl(url) : undefined;
    }
    const { chatId, fileId = '' } = fileNamedBy(url) ?? {};
    return this.received.get(url)?.file ?? (chatId === this.chatId ? this.store?.get(chatId, fileId) : undefined);
  }

  /** Gives `undefined` for a malformed `data:` URL. */
  private referTo(url: string, mediaType: string | undefined, filename?: string): string | undefined {
    if (!isDataUrl(url)) {
      const named = fileNamedBy(url);
      return named?.chatId === this.chatId ? referenceTo(this.chatId, named.fileId) : url;
    }
    const parsed = parseDataUrl(url, isString(mediaType) ? mediaType : undefined);
    if (!parsed || !this.store) {
      return parsed && url;
    }
    const file = { ...parsed, filename: isString(filename) ? filename : undefined };
    const about = JSON.stringify([file.mediaType, file.filename]);
    const fileId = createHash('sha256').update(about).update(file.bytes).digest('base64url');
    const reference = referenceTo(this.chatId, fileId);
    if (!this.received.has(reference)) {
      this.received.set(reference, { fileId, file });
    }
    return reference;
  }
}

function toKey(part: MediaPart): string {
  return JSON.stringify([part.media, part.metadata]);
}

function malformed(): never {
  throw badRequest("A file's data: URL is malformed.");
}

/**
 * Refuses the URLs that a client's parts would bring into a chat, since some plugins download any URL in a prompt, from
 * inside the app's network. Those that `history` has already may come again.
 */
export async function assertUrlsAreAllowed(
  parts: Part[],
  { chatId, history }: { chatId: string; history: Message[] },
  isAllowed: (url: string) => unknown,
): Promise<void> {
  const isOwn = (url: string) => isDataUrl(url) || (isReference(url) && fileNamedBy(url)?.chatId === chatId);
  const foreign = mediaIn(parts)
    .map(({ media }) => media.url)
    .filter((url) => !isOwn(url));
  const known = new Set(
    foreign.length > 0 ? history.flatMap(({ content }) => mediaIn(content)).map(({ media }) => media.url) : [],
  );
  for (const url of new Set(foreign)) {
    if (!known.has(url) && (isReference(url) || !(await isAllowed(url)))) {
      throw badRequest("A file must have a data: URL, be one of this chat's own, or pass the allowFileUrl option.");
    }
  }
}

/** The files among these parts, those in a tool's result included. */
export function mediaIn(parts: Part[]): MediaPart[] {
  return parts.flatMap((part) => (isMedia(part) ? part : mediaIn(part.toolResponse?.content ?? [])));
}

/** The files of these messages, each with its name. */
export function namedFilesIn(messages: Message[]): MediaPart[] {
  return messages.flatMap((message) => mediaIn(withFilenames(message).content));
}

/** The files that were written to a message's step, in the form of any other. */
export function writtenFilesIn(message: Message): MediaPart[] {
  return (readStamp(message).written ?? []).flatMap(({ chunk }) => {
    const { filename } = fieldsOf(chunk);
    return chunk.type === 'file'
      ? withStamp<MediaPart>(
          { media: { url: chunk.url, contentType: chunk.mediaType } },
          { filename: isString(filename) ? filename : undefined },
        )
      : [];
  });
}

export function withoutFileData(parts: Part[]): Part[] {
  return mapMedia(parts, (part) => (isDataUrl(part.media.url) ? withUrl(part, '') : part));
}

function hasMedia(parts: Part[] | undefined): boolean {
  return parts?.some((part) => isMedia(part) || hasMedia(part.toolResponse?.content)) ?? false;
}

/** The same list if it holds no file. */
function mapMedia<Each extends Part>(parts: Each[], change: (part: MediaPart) => Part): Each[] {
  if (!hasMedia(parts)) {
    return parts;
  }
  const changed = parts.map((part) => {
    const { toolResponse } = part;
    if (toolResponse?.content) {
      return { ...part, toolResponse: { ...toolResponse, content: mapMedia(toolResponse.content, change) } };
    }
    return isMedia(part) ? change(part) : part;
  });
  // A request or a response stays one.
  return changed as Each[];
}

function withUrl(part: MediaPart, url: string): Part {
  return { ...part, media: { ...part.media, url } };
}

function isMedia(part: Part): part is MediaPart {
  return typeof part.media?.url === 'string';
}
