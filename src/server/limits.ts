// What keeps one chat or one user from using up an instance.

import { GenkitChatError } from '../genkit/errors';
import type { Message } from '../genkit/protocol';
import { isDataUrl } from './data-url';
import { badRequest, publicError } from './errors';
import { withoutFileData, writtenFilesIn } from './files';

const MIB = 1 << 20;
/** A result up to this size is kept however full the chat is, so that no receipt is lost. */
export const SMALL_RESULT_BYTES = 64 << 10;

/** The limits of a chat server. `Infinity` turns one off. */
export interface Limits {
  /**
   * The bytes of a message with its `body`, or of a tool's result, apart from files.
   * @default 4 MiB
   */
  messageBytes: number;
  /**
   * The bytes of history that a turn may read, apart from files. What a summary stands for does not count.
   * @default 16 MiB
   */
  historyBytes: number;
  /**
   * The bytes of all files in one prompt.
   * @default 32 MiB
   */
  fileBytes: number;
  /**
   * How many turns one user may have at once on an instance. Those of server code do not count.
   * @default 25
   */
  turnsPerUser: number;
  /**
   * How many `live` pages one user may have at once on an instance.
   * @default 100
   */
  watchesPerUser: number;
}

const DEFAULTS: Limits = {
  messageBytes: 4 * MIB,
  historyBytes: 16 * MIB,
  fileBytes: 32 * MIB,
  turnsPerUser: 25,
  watchesPerUser: 100,
};

export function withDefaultLimits(given: Partial<Limits> = {}): Limits {
  const set = Object.entries(given).filter(([, value]) => value !== undefined);
  for (const [name, value] of set) {
    if (!Object.hasOwn(DEFAULTS, name) || !(typeof value === 'number' && value > 0)) {
      const text = `limits.${name} is wrong. The limits are ${Object.keys(DEFAULTS).join(', ')}, each a positive number.`;
      throw new GenkitChatError('INVALID_ARGUMENT', text);
    }
  }
  return { ...DEFAULTS, ...Object.fromEntries(set) };
}

export function describeLimit(limits: Limits, name: keyof Limits): string {
  return `limits.${name} (${limits[name]})`;
}

/** The most that one read of a chat may bring: all that a turn can need, with its files in base64. */
export function maxReadBytes({ historyBytes, fileBytes }: Limits): number {
  return 1.5 * (historyBytes + fileBytes);
}

export function tooLargeToRead(): GenkitChatError {
  return badRequest('The chat is too large to read at once. Load it in pages, or raise limits.historyBytes.');
}

export function countBytes(value: unknown): number {
  return Buffer.byteLength(JSON.stringify(value) ?? '');
}

/** No message is changed in place, and a turn asks for its history's size more than once. */
const sizes = new WeakMap<Message, number>();

export function countBytesApartFromFiles(messages: Message[]): number {
  let total = 0;
  for (const message of messages) {
    const size =
      sizes.get(message) ??
      countBytes({ ...message, content: withoutFileData(message.content) }) - countInlineWritten([message]);
    sizes.set(message, size);
    total += size;
  }
  return total;
}

/** The length of the files that were written to these messages, and that no file store has taken. */
export function countInlineWritten(messages: Message[]): number {
  const urls = messages.flatMap(writtenFilesIn).map(({ media }) => media.url);
  return urls.filter(isDataUrl).reduce((sum, url) => sum + url.length, 0);
}

/** Counts what each user has open on this instance. */
export class UserQuota {
  private readonly counts = new Map<string, number>();

  constructor(
    private readonly limits: Limits,
    private readonly name: 'turnsPerUser' | 'watchesPerUser',
  ) {}

  /** Throws if the user has no room. Call the function that it gives once, when the room is free again. */
  take(userId: string | undefined): () => void {
    if (userId === undefined) {
      return () => {};
    }
    if ((this.counts.get(userId) ?? 0) >= this.limits[this.name]) {
      const text = `This user has reached ${describeLimit(this.limits, this.name)}. Try again later.`;
      throw publicError('RESOURCE_EXHAUSTED', text);
    }
    this.add(userId, 1);
    return () => this.add(userId, -1);
  }

  private add(userId: string, change: number): void {
    const count = (this.counts.get(userId) ?? 0) + change;
    if (count > 0) {
      this.counts.set(userId, count);
    } else {
      this.counts.delete(userId);
    }
  }
}
