import { createHash } from 'node:crypto';
import type { UIMessage } from 'ai';
import { type FileStore, fileNamedBy, isReference, referenceTo, type StoredFile } from '../formats/files';
import { type Message, type Part, PartSchema } from '../genkit/protocol';
import type { UIPart } from '../history/ui-parts';
import { isString } from '../util/json';
import { read } from '../util/schema';
import { badRequest } from './errors';

const MISSING_NOTE = { text: '[A file was here, but it is no longer stored.]' };
const HEADER = /^data:([^,]{0,500}?)(;base64)?,/i;
/** Browsers write the type of a recording into the URL as it is, though its list of codecs has commas. */
const RECORDING_HEADER = /^data:([^,]{0,500}codecs=[\w.," -]{1,200})(;base64),/i;

/** The files of one turn: references in all that is stored and streamed, and their data in what a model gets. */
export class TurnFiles {
  /** All three are by reference. */
  private readonly received = new Map<string, { fileId: string; file: StoredFile }>();
  private readonly puts = new Map<string, Promise<void>>();
  private readonly dataUrls = new Map<string, Promise<string | undefined>>();

  /** Without a store, files stay in their messages. */
  constructor(
    private readonly store: FileStore | undefined,
    private readonly chatId: string,
  ) {}

  /** A client's question with references. Nothing is stored yet, since its turn may be refused. */
  readonly inQuestion = (question: UIMessage): UIMessage => {
    const parts = question.parts.map((part): UIPart => {
      if (part.type === 'file' && isString(part.url)) {
        return { ...part, url: this.referTo(part.url, part.mediaType, part.filename) ?? malformed() };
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

  /** Each file is read once, however many prompts hold it. */
  async withData(messages: Message[]): Promise<Message[]> {
    const references = messages
      .filter(({ content }) => hasMedia(content))
      .flatMap(({ content }) => mediaIn(content))
      .map(({ media }) => media.url)
      .filter(isReference);
    if (references.length === 0) {
      return messages;
    }
    const urls = new Map<string, string | undefined>();
    // One at a time, so that a chat full of files takes one connection.
    for (const reference of references) {
      urls.set(reference, await this.dataUrlOf(reference));
    }
    return messages.map((message) => {
      const content = mapMedia(message.content, (part) => {
        const url = urls.has(part.media.url) ? urls.get(part.media.url) : part.media.url;
        return url === undefined ? MISSING_NOTE : withUrl(part, url);
      });
      return { ...message, content };
    });
  }

  /** The size of the files in these messages, each as often as it is there. It stops counting once that is above `max`. */
  async countBytes(messages: Message[], max: number): Promise<number> {
    let total = 0;
    for (const { media } of messages.flatMap(({ content }) => mediaIn(content))) {
      const url = (isReference(media.url) ? await this.dataUrlOf(media.url) : media.url) ?? '';
      total += isDataUrl(url) ? countDataBytes(url) : 0;
      if (total > max) {
        break;
      }
    }
    return total;
  }

  private dataUrlOf(reference: string): Promise<string | undefined> {
    const url = this.dataUrls.get(reference) ?? this.load(reference);
    this.dataUrls.set(reference, url);
    return url;
  }

  private async load(reference: string): Promise<string | undefined> {
    const { chatId, fileId = '' } = fileNamedBy(reference) ?? {};
    const file =
      this.received.get(reference)?.file ??
      (chatId === this.chatId ? await this.store?.get(chatId, fileId) : undefined);
    return file && toDataUrl(file);
  }

  /** Gives `undefined` for a malformed `data:` URL. */
  private referTo(url: string, mediaType: string | undefined, filename?: string): string | undefined {
    if (!isDataUrl(url)) {
      const named = fileNamedBy(url);
      return named?.chatId === this.chatId ? referenceTo(this.chatId, named.fileId) : url;
    }
    const file = this.store && parseDataUrl(url, isString(mediaType) ? mediaType : undefined);
    if (!file) {
      return this.store ? undefined : url;
    }
    const fileId = createHash('sha256').update(JSON.stringify(file.mediaType)).update(file.bytes).digest('base64url');
    const reference = referenceTo(this.chatId, fileId);
    if (!this.received.has(reference)) {
      this.received.set(reference, { fileId, file: { ...file, filename: isString(filename) ? filename : undefined } });
    }
    return reference;
  }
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

type MediaPart = Part & { media: NonNullable<Part['media']> };

/** The files among these parts, those in a tool's result included. */
export function mediaIn(parts: Part[]): MediaPart[] {
  return parts.flatMap((part) => (isMedia(part) ? part : mediaIn(part.toolResponse?.content ?? [])));
}

export function withoutFileData(parts: Part[]): Part[] {
  return mapMedia(parts, (part) => (isDataUrl(part.media.url) ? withUrl(part, '') : part));
}

function countDataBytes(url: string): number {
  const [header = '', , base64] = RECORDING_HEADER.exec(url) ?? HEADER.exec(url) ?? [];
  return Buffer.byteLength(url.slice(header.length), base64 ? 'base64' : 'utf8');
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

function isDataUrl(url: string): boolean {
  return /^data:/i.test(url);
}

/** Gives `undefined` for a URL that is malformed, where decoding would drop some of it. */
function parseDataUrl(url: string, fallbackType = 'application/octet-stream'): StoredFile | undefined {
  const [header, mediaType, base64] = RECORDING_HEADER.exec(url) ?? HEADER.exec(url) ?? [];
  const data = url.slice(header?.length);
  if (!header || (base64 && /[^\w+/\-\s=]|=\s*[^=\s]/.test(data))) {
    return undefined;
  }
  return { bytes: base64 ? Buffer.from(data, 'base64') : percentDecoded(data), mediaType: mediaType || fallbackType };
}

function toDataUrl({ bytes, mediaType }: StoredFile): string {
  return `data:${mediaType};base64,${Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength).toString('base64')}`;
}

function percentDecoded(data: string): Buffer {
  const bytes = Buffer.from(data).toString('latin1');
  return Buffer.from(
    bytes.replace(/%([\da-f]{2})/gi, (_, hex) => String.fromCharCode(Number.parseInt(hex, 16))),
    'latin1',
  );
}
