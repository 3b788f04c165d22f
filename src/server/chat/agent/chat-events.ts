// What the stream says beyond Genkit's chunks. It travels as a model chunk, to keep its place and pass `clientTransform`.
import type { ChatEvent } from '../../../formats/chat-wire';
import type { ModelChunk } from '../../../genkit/protocol';
import type { Job } from './job';

/** Marks the chunk that takes an attempt back. */
export const DISCARD = 'genkitChatDiscard';

export function eventFor(
  { role, index, content = [], custom }: ModelChunk,
  job: Job,
): { genkitChat: ChatEvent } | undefined {
  if (custom === DISCARD) {
    return { genkitChat: { discardsAttempt: true } };
  }
  // As a plain chunk, a result for a call that has ended would make a second card.
  const isLate = job.isRerun && role === 'tool' && index === job.state.messages?.length;
  return isLate ? { genkitChat: { lateResults: content.filter(({ metadata }) => !metadata?.partial) } } : undefined;
}
