import type { UIMessageChunk } from 'ai';
import type { Message, ResponsePart } from '../../genkit/protocol';
import { isDataUrl } from '../data-url';
import { mediaIn, type TurnFiles } from '../files';
import { countBytes, countBytesApartFromFiles, countInlineWritten, type Limits, SMALL_RESULT_BYTES } from '../limits';

const LARGE_BYTES = 2 << 20;

/** How large a turn's prompt is, and how much more its tools may add. */
export class ResultBudget {
  private historyBytes: number | undefined;
  private earlierFileBytes: Promise<number> | undefined;
  private addedFileBytes = 0;
  private writtenFileBytes: number | undefined;

  /** `history` is what the turn's prompts begin with. */
  constructor(
    private readonly limits: Limits,
    private readonly files: TurnFiles,
    private readonly history: () => Message[],
  ) {}

  /** Whether a few copies of the turn's prompt would be felt in an instance's heap. */
  async isLarge(): Promise<boolean> {
    const history = this.history();
    this.historyBytes ??= countBytesApartFromFiles(history);
    const bytes = this.historyBytes + this.addedFileBytes;
    return bytes + (await this.files.countBytes(history, LARGE_BYTES)) > LARGE_BYTES;
  }

  /** Counts a result in, or gives the limit that it would pass. */
  async take(result: ResponsePart): Promise<keyof Limits | undefined> {
    const { limits, files } = this;
    const added: Message[] = [{ role: 'tool', content: [result] }];
    const bytes = countBytesApartFromFiles(added);
    if (bytes > limits.messageBytes) {
      return 'messageBytes';
    }
    if (mediaIn([result]).length > 0) {
      this.earlierFileBytes ??= files.countBytes(this.history(), limits.fileBytes);
      const [earlier, own] = [await this.earlierFileBytes, await files.countBytes(added, limits.fileBytes)];
      if (earlier + this.addedFileBytes + own > limits.fileBytes) {
        return 'fileBytes';
      }
      this.addedFileBytes += own;
    }
    return bytes > SMALL_RESULT_BYTES ? this.grow(bytes) : undefined;
  }

  /** The same for a write, which takes the place of `replaced` if it has one. */
  takeWritten(chunk: UIMessageChunk, replaced: UIMessageChunk | undefined): keyof Limits | undefined {
    const { limits } = this;
    if (chunk.type === 'file' && isDataUrl(chunk.url)) {
      this.writtenFileBytes ??= countInlineWritten(this.history());
      if (this.writtenFileBytes + chunk.url.length > limits.fileBytes) {
        return 'fileBytes';
      }
      this.writtenFileBytes += chunk.url.length;
      return undefined;
    }
    const bytes = countBytes(chunk);
    if (bytes > limits.messageBytes) {
      return 'messageBytes';
    }
    return 'transient' in chunk ? undefined : this.grow(bytes - countBytes(replaced));
  }

  private grow(bytes: number): 'historyBytes' | undefined {
    this.historyBytes ??= countBytesApartFromFiles(this.history());
    if (this.historyBytes + bytes > this.limits.historyBytes) {
      return 'historyBytes';
    }
    this.historyBytes += bytes;
    return undefined;
  }
}
