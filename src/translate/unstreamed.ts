import { isRequest, type Part } from '../protocol';
import { type BlockKind, kindOf } from './content';
import { isServerToolDump } from './sources';

/** What one step has streamed: its text, its reasoning and its number of attachments. */
interface Streamed {
  text: string;
  reasoning: string;
  attachment: number;
}

export function nothingStreamed(): Streamed {
  return { text: '', reasoning: '', attachment: 0 };
}

/** A whole message without what is on the screen already. Requests, and parts that hold only metadata, remain. */
export function unstreamedOf(content: Part[], streamed: Streamed, streamedCalls: number): Part[] {
  // Ollama drops a streamed call from its message and leaves "undefined" in the text.
  const isGarbled = streamedCalls && !content.some(isRequest);
  const lengthShown = (kind: BlockKind) => {
    const whole = content.map((part) => (isServerToolDump(part) ? '' : part[kind])).join('');
    // After a retry the stream holds more than the message, and nothing can be added to it.
    return !streamed[kind] || (whole.startsWith(streamed[kind]) && !isGarbled) ? streamed[kind].length : Infinity;
  };
  const shown = { ...streamed, text: lengthShown('text'), reasoning: lengthShown('reasoning') };

  return content.flatMap((part) => {
    const kind = kindOf(part);
    if (!kind || isServerToolDump(part)) return part;
    if (kind === 'attachment') return shown[kind]-- > 0 ? [] : part;
    const text = part[kind] ?? '';
    const missing = text.slice(Math.max(shown[kind], 0));
    shown[kind] -= text.length;
    return { ...part, [kind]: missing };
  });
}
