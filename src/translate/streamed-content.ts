import { isRequest, type Part } from '../protocol';
import { type BlockKind, kindOf } from './content';
import { isServerToolDump } from './sources';

/** What one step has streamed, to tell which parts of its whole message are still missing from the screen. */
export class StreamedContent {
  text = '';
  reasoning = '';
  media = 0;
  other = 0;
  hasCalls = false;

  missingFrom(content: Part[]): Part[] {
    // Ollama drops a streamed call from its message and leaves "undefined" in the text.
    const isGarbled = this.hasCalls && !content.some(isRequest);
    const lengthShown = (kind: BlockKind) => {
      const streamed = this[kind];
      if (!streamed) return 0;
      const whole = content.map((part) => (isServerToolDump(part) ? '' : part[kind])).join('');
      // After a retry the stream holds more than the message, and nothing can be added to it.
      return whole.startsWith(streamed) && !isGarbled ? streamed.length : Infinity;
    };
    const shown = {
      text: lengthShown('text'),
      reasoning: lengthShown('reasoning'),
      media: this.media,
      other: this.other,
    };

    return content.flatMap((part) => {
      const kind = kindOf(part);
      if (!kind || isServerToolDump(part)) return part;
      if (kind === 'media' || kind === 'other') return shown[kind]-- > 0 ? [] : part;
      const text = part[kind] ?? '';
      const missing = text.slice(Math.max(shown[kind], 0));
      shown[kind] -= text.length;
      return { ...part, [kind]: missing };
    });
  }
}
