import type { UIMessage } from 'ai';
import { fileNamedBy, isReference, referenceTo } from '../../formats/files';
import type { Part } from '../../genkit/protocol';
import { toContent } from '../../history/content';
import type { UIPart } from '../../history/ui-parts';
import { countDataBytes, isDataUrl } from '../data-url';
import { authOf, type Rules } from '../engine/rules';
import type { Chat } from '../engine/stored-chat';
import { badRequest, unlessDeleted } from '../errors';
import { TurnFiles } from '../files';
import { describeLimit } from '../limits';
import { isContent } from './stored-messages';

/** The files of an import. Nothing is stored until all of it has been checked. */
export class ImportedFiles {
  private readonly own: TurnFiles;
  /** The files that came as `data:` URLs, by their references. */
  private readonly received: Part[] = [];
  /** By the id of each stored file, the chat that it is copied from. */
  private readonly sources = new Map<string, string>();
  private readonly readableChats = new Map<string, boolean>();
  private promptBytes = 0;

  /** `open` gives another chat, for the same user to read. */
  constructor(
    private readonly chat: Chat,
    private readonly rules: Rules,
    private readonly open: (chatId: string) => Chat,
  ) {
    this.own = new TurnFiles(rules, chat.chatId);
  }

  /** The message with the URLs that its files will have in the new chat. */
  async take(message: UIMessage): Promise<UIMessage> {
    const parts: UIPart[] = [];
    for (const part of message.parts) {
      const [content] = part.type === 'data-genkit' ? toContent(part) : [];
      if (part.type === 'file') {
        parts.push({ ...part, url: await this.takeFile(part, message.role === 'user' || isContent(part)) });
      } else if (content?.media) {
        const url = await this.takeFile({ url: content.media.url, mediaType: content.media.contentType ?? '' }, true);
        parts.push({ type: 'data-genkit', data: { ...content, media: { ...content.media, url } } });
      } else {
        parts.push(part);
      }
    }
    return { ...message, parts };
  }

  /** One at a time, so that a chat full of files takes one connection. */
  async store(): Promise<void> {
    const { files } = this.rules;
    for (const part of this.received) {
      await this.own.put([part]);
    }
    for (const [fileId, chatId] of this.sources) {
      await files?.put(this.chat.chatId, fileId, (await files.get(chatId, fileId)) ?? fileIsGone());
    }
  }

  /** Nothing could find the files of a chat that is not there. */
  async removeUnlessChatExists(): Promise<void> {
    const hasStored = this.received.length + this.sources.size > 0;
    if (hasStored && !(await this.chat.admitted().peek())) {
      await this.rules.files?.deleteAll(this.chat.chatId);
    }
  }

  private async takeFile(
    file: { url: string; mediaType: string; filename?: string },
    isForModel: boolean,
  ): Promise<string> {
    const { url } = file;
    const { files, allowFileUrl } = this.rules;
    if (isDataUrl(url)) {
      // Without a file store, each turn reads a written file too.
      this.count(isForModel || !files ? countDataBytes(url) : 0);
      const reference = this.own.referenceFor(file);
      this.received.push({ media: { url: reference } });
      return reference;
    }
    const named = fileNamedBy(url);
    if (named && (await this.mayRead(named.chatId))) {
      const { bytes } = (await files?.get(named.chatId, named.fileId)) ?? fileIsGone();
      this.count(isForModel ? bytes.length : 0);
      this.sources.set(named.fileId, named.chatId);
      return referenceTo(this.chat.chatId, named.fileId);
    }
    if (isReference(url)) {
      fileIsGone();
    }
    // No plugin downloads a file that is only for the screen.
    if (isForModel && !(await allowFileUrl?.(url, { auth: authOf(this.chat.caller) }))) {
      throw badRequest("A file must have a data: URL, be a chat's stored file, or pass the allowFileUrl option.");
    }
    return url;
  }

  /** Gives false if there is no such chat, and throws if it is closed to the user. */
  private async mayRead(chatId: string): Promise<boolean> {
    const exists = this.readableChats.get(chatId) ?? Boolean(await this.open(chatId).peek().catch(unlessDeleted));
    this.readableChats.set(chatId, exists);
    return exists;
  }

  private count(bytes: number): void {
    const { limits } = this.rules;
    this.promptBytes += bytes;
    if (this.promptBytes > limits.fileBytes) {
      throw badRequest(`The chat's files would be larger than ${describeLimit(limits, 'fileBytes')}.`);
    }
  }
}

function fileIsGone(): never {
  throw badRequest('One of its files is no longer stored.');
}
