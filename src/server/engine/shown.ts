import { readStamp, withStamp } from '../../formats/stamp';
import type { Message } from '../../genkit/protocol';
import { withoutResumed } from '../stored-answer';
import { withoutSystem } from './questions';

/** A summary may hold what `clientTransform` hides, in words that it does not look for. */
export function forClient(messages: Message[]): Message[] {
  return withoutSystem(messages).map((stored) => {
    const message = readStamp(stored).compaction ? withStamp(stored, { compaction: undefined }) : stored;
    return { ...message, content: message.content.map(withoutResumed) };
  });
}

/** A draft has an error for each call that has no result yet. While its turn runs, those calls are running. */
export function asRunning(draft: Message[]): Message[] {
  const last = draft.at(-1);
  if (last?.role !== 'tool') {
    return draft;
  }
  return draft.with(-1, {
    ...last,
    content: last.content.filter((part) => !readStamp(part).isStandIn),
  });
}
