// A prompt is the agent's own work. It may add to the history, leave some of it out, or rewrite its text.
import { turnStampOf } from '../../../../formats/stamp';
import type { Message } from '../../../../genkit/protocol';
import { isPreamble } from '../genkit-internals';
import { summaryMessageOf, withoutReasoning } from './summary';

/** The history that a prompt was made from, in two parts, and the summary of the first. */
interface Cut {
  summary: string;
  summarised: Message[];
  recent: Message[];
}

/** Puts the summary in place of the turns that it stands for. Whatever cannot be recognised as one of those stays. */
export function withSummaryFor(prompt: Message[], { summary, summarised, recent }: Cut): Message[] {
  const [oldSigns, recentSigns] = [new Set(summarised.flatMap(signsOf)), new Set(recent.flatMap(signsOf))];
  const isOnlyIn = (own: Set<string>, other: Set<string>) => (sign: string) => own.has(sign) && !other.has(sign);
  const isSummarised = (exchange: Message[]) => {
    const signs = exchange.flatMap(signsOf);
    return signs.some(isOnlyIn(oldSigns, recentSigns)) && !signs.some(isOnlyIn(recentSigns, oldSigns));
  };
  const replaced = new Set(exchangesIn(prompt).filter(isSummarised).flat());
  const place = prompt.findIndex((message) => (replaced.size > 0 ? replaced.has(message) : !isPreamble(message)));
  const later = prompt.slice(place).filter((message) => !replaced.has(message));
  return [...prompt.slice(0, place), summaryMessageOf(summary), ...later.map(withoutReasoning)];
}

/** A message that middleware has rewritten keeps its stamp, and one that an agent has rebuilt keeps its text. */
function signsOf(message: Message): string[] {
  const answerId = turnStampOf(message)?.answerId;
  const text = message.content.map((part) => part.text ?? '').join('');
  return [answerId ? `turn ${answerId}` : [], text ? `${message.role} ${text}` : []].flat();
}

/** Each user message with all that answers it. Those go or stay together, so that no call is parted from its result. */
function exchangesIn(prompt: Message[]): Message[][] {
  const messages = prompt.filter((message) => !isPreamble(message));
  const starts = messages.flatMap(({ role }, index) => (role === 'user' || index === 0 ? index : []));
  return starts.map((start, index) => messages.slice(start, starts[index + 1]));
}
