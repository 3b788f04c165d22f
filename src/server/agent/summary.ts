// A summary is a stamp on the question of the turn that made it. So an edit drops it, and a version keeps it.

import { type Compaction, readStamp, withStamp } from '../../formats/stamp';
import type { Message } from '../../genkit/protocol';
import { withoutMarked } from './prompt-retries';
import { isReasoning } from './quirks';

const INTRODUCTION = 'This is a summary of our conversation so far, in place of its earlier messages:';

export function compactionIn(messages: Message[]): Compaction | undefined {
  const stamped = messages.findLast((message) => message.role === 'user' && readStamp(message).compaction);
  return stamped && readStamp(stamped).compaction;
}

/** How many of the chat's messages the latest summary among these stands for. */
export function recentFromIn(messages: Message[]): number | undefined {
  return compactionIn(messages)?.from;
}

/** The messages that a prompt has whole: those after the latest summary, without what was refused. */
export function toPromptHistory(history: Message[], offset: number): Message[] {
  const start = (compactionIn(history)?.from ?? offset) - offset;
  return withoutMarked(history).slice(Math.max(start, 0));
}

/** The latest summary, and the messages that follow it. `offset` of the chat's messages come before `history`. */
export function withSummaryInPlace(history: Message[], offset: number): Message[] {
  const compaction = compactionIn(history);
  if (!compaction) {
    return history;
  }
  const { summary, from, until } = compaction;
  const recent = history
    .slice(Math.max(from - offset, 0))
    .map((message, index) => (from + index < until ? withoutReasoning(message) : message));
  return [toSummaryMessage(summary), ...recent];
}

export function toSummaryMessage(summary: string): Message {
  const content = [{ text: `${INTRODUCTION}\n\n${summary}` }];
  return withStamp<Message>({ role: 'user', content }, { isSummary: true });
}

/** Claude refuses reasoning that was signed over another prefix. */
export function withoutReasoning(message: Message): Message {
  return { ...message, content: message.content.filter((part) => !isReasoning(part)) };
}
