// A summary is a stamp on the question of the turn that made it. So an edit drops it, and a version keeps it.

import { type Compaction, readStamp, withStamp } from '../../formats/stamp';
import type { Message } from '../../genkit/protocol';
import { toStoredTurns } from '../../history/stored-turns';
import { withoutMarked, withoutReasoning } from './marks';

const INTRODUCTION = 'This is a summary of our conversation so far, in place of its earlier messages';
const ABOUT_STEPS = ', and of the first steps that you have already taken on my next message';

export function compactionIn(messages: Message[]): Compaction | undefined {
  const stamped = messages.findLast((message) => message.role === 'user' && readStamp(message).compaction);
  return stamped && readStamp(stamped).compaction;
}

/** How many of the chat's messages the latest summary among these stands for. */
export function recentFromIn(messages: Message[]): number | undefined {
  return compactionIn(messages)?.from;
}

/** The messages that a turn reads: those after the latest summary, without what was refused. */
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
  const recent = history.flatMap((message, index) => {
    if (!keeps(compaction, offset + index)) {
      return [];
    }
    return offset + index < compaction.until ? withoutReasoning(message) : message;
  });
  return [toSummaryMessage(compaction), ...recent];
}

/** Where the messages begin that prompts have whole. */
export type Cut = Pick<Compaction, 'from' | 'stepsFrom'>;

/** Whether prompts have the chat's message at this position beside the summary. */
export function keeps({ from, stepsFrom = from }: Cut, position: number): boolean {
  return position === from || position >= stepsFrom;
}

export function toSummaryMessage({ summary, stepsFrom }: Compaction): Message {
  const content = [{ text: `${INTRODUCTION}${stepsFrom === undefined ? '' : ABOUT_STEPS}:\n\n${summary}` }];
  return withStamp<Message>({ role: 'user', content }, { isSummary: true });
}

/** The position of each question that a prompt may begin with. */
export function findQuestions(messages: Message[]): number[] {
  return toStoredTurns(messages).flatMap(({ start }) => (messages[start]?.role === 'user' ? start : []));
}

export function withCompaction(messages: Message[], compaction: Compaction): Message[] {
  const question = findQuestions(messages).at(-1);
  return messages.map((message, index) => (index === question ? withStamp(message, { compaction }) : message));
}
