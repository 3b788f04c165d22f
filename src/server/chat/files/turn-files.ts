import { createHash } from 'node:crypto';
import type { UIMessage } from 'ai';
import { fileNamedBy, isReference, referenceTo } from '../../../formats/file-reference';
import type { FileStore, StoredFile } from '../../../formats/file-store';
import { type Message, type Part, PartSchema } from '../../../genkit/protocol';
import type { UIPart } from '../../../history/ui-parts';
import { isString } from '../../../util/json';
import { read } from '../../../util/schema';
import { badRequest } from '../errors';
import { isDataUrl, parseDataUrl, toDataUrl } from './data-url';
import { hasMedia, mapMedia, mediaIn, withUrl } from './media';

const MISSING_NOTE = { text: '[A file was here, but it is no longer stored.]' };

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
      this.dataUrls.set(reference, this.dataUrls.get(reference) ?? this.load(reference));
      urls.set(reference, await this.dataUrls.get(reference));
    }
    return messages.map((message) => {
      const content = mapMedia(message.content, (part) => {
        const url = urls.has(part.media.url) ? urls.get(part.media.url) : part.media.url;
        return url === undefined ? MISSING_NOTE : withUrl(part, url);
      });
      return { ...message, content };
    });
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
