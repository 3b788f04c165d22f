import { type BlockKind, isRequest, isServerToolDump, kindOf } from '../genkit/parts';
import type { Part } from '../genkit/protocol';

/** What one model message has streamed, to tell what its whole form adds. */
export class StreamedContent {
  private readonly texts: Record<BlockKind, string> = { text: '', reasoning: '' };
  private attachments = 0;
  private hasCalls = false;

  add(part: Part): void {
    const kind = kindOf(part);
    if (isRequest(part)) {
      this.hasCalls = true;
    } else if (kind === 'attachment') {
      this.attachments++;
    } else if (kind && !isServerToolDump(part)) {
      this.texts[kind] += part[kind];
    }
  }

  /** The whole message without what was streamed. Requests remain, and so does the metadata of every text. */
  missingFrom(content: Part[]): Part[] {
    const toSkip = { text: this.textToSkip(content), reasoning: this.reasoningToSkip(), attachment: this.attachments };
    return content.flatMap((part) => {
      const kind = kindOf(part);
      if (!kind || isServerToolDump(part)) {
        return part;
      }
      if (kind === 'attachment') {
        return toSkip.attachment-- > 0 ? [] : part;
      }
      const text = part[kind] ?? '';
      const missing = text.slice(Math.max(toSkip[kind], 0));
      toSkip[kind] -= text.length;
      return { ...part, [kind]: missing };
    });
  }

  private textToSkip(content: Part[]): number {
    const streamed = this.texts.text;
    if (!streamed) {
      return 0;
    }
    // Ollama drops a streamed call from its message and leaves "undefined" in the text.
    const isGarbled = this.hasCalls && !content.some(isRequest);
    const whole = content.map((part) => (isServerToolDump(part) ? '' : part.text)).join('');
    // After a retry the stream holds more than the message, and nothing can be added to it.
    return whole.startsWith(streamed) && !isGarbled ? streamed.length : Infinity;
  }

  /** If a message streamed anything, the reasoning that it left out may have been hidden by `clientTransform`. */
  private reasoningToSkip(): number {
    const isSilent = !this.texts.text && !this.texts.reasoning && !this.attachments && !this.hasCalls;
    return isSilent ? 0 : Infinity;
  }
}
