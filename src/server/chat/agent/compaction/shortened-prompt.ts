// A prompt is the agent's own work. It may add to the history, leave some of it out, or rewrite its text.
import { turnStampOf } from '../../../../formats/stamp';
import type { Message } from '../../../../genkit/protocol';
import { isEqualJson } from '../../../../util/json';
import { isPreamble } from '../genkit-internals';
import { summaryMessageOf, withoutReasoning } from './summary';

/** The history that a prompt was made from, in two parts, and the summary of the first. */
interface Cut {
  summary: string;
  summarised: Message[];
  recent: Message[];
}

type Stretch = { from: number; to: number };

/** Puts the summary in place of the messages that it stands for. If the prompt shows no sign of those, it is only added. */
export function withSummaryFor(prompt: Message[], cut: Cut): Message[] {
  const start = prompt.findIndex((message) => !isPreamble(message));
  const { from, to } = asStored(prompt, cut, start) ?? byStamps(prompt, cut) ?? { from: start, to: start };
  const later = [...prompt.slice(from, to).filter(isPreamble), ...prompt.slice(to)];
  return [...prompt.slice(0, from), summaryMessageOf(cut.summary), ...later.map(withoutReasoning)];
}

const turnIdOf = (message: Message | undefined) => message && turnStampOf(message)?.answerId;

/** Where the prompt has them all in a row. An agent that rebuilds its messages leaves only their roles to go by. */
function asStored(prompt: Message[], { summarised, recent }: Cut, start: number): Stretch | undefined {
  const hasStamps = prompt.some(turnIdOf);
  const isSame = (stored: Message, given: Message | undefined) =>
    stored.role === given?.role && (!hasStamps || turnIdOf(stored) === turnIdOf(given));
  for (let from = prompt.length - summarised.length - recent.length; from >= start; from--) {
    if (summarised.every((stored, index) => isSame(stored, prompt[from + index]))) {
      return { from, to: from + summarised.length };
    }
  }
  return undefined;
}

/** From the first of them that the prompt has, up to its first recent turn. */
function byStamps(prompt: Message[], { summarised, recent }: Cut): Stretch | undefined {
  const beginsTurnOf = (messages: Message[]) => {
    const ids = new Set(messages.flatMap((message) => turnIdOf(message) ?? []));
    return (message: Message) => ids.has(turnIdOf(message) ?? '');
  };
  const isSummarised = beginsTurnOf(summarised);
  // The first may be an earlier summary, which has no stamp.
  const from = prompt.findIndex((each) => isSummarised(each) || isEqualJson(each.content, summarised[0]?.content));
  const to = prompt.findIndex(beginsTurnOf(recent));
  return from >= 0 && to > from ? { from, to } : undefined;
}
