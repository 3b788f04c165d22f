// A prompt is the agent's own work. It may add to the history, leave some of it out, or rewrite its text.
import { readTurnStamp } from '../../../../formats/stamp';
import { textOf } from '../../../../genkit/parts';
import type { Message } from '../../../../genkit/protocol';
import { isEqualJson } from '../../../../util/json';
import { isPreamble } from '../genkit-internals';
import { isSummaryMessage, toSummaryMessage, withoutReasoning } from './summary';

/** The history that a prompt was made from, in two parts, and the summary of the first. */
interface Cut {
  summary: string;
  summarised: Message[];
  recent: Message[];
}

/** A user message with all that answers it. A prompt that begins in mid-turn has no user message in its first. */
type Exchange = Message[];

/** Puts the summary in place of the turns that it stands for. Whatever cannot be recognised as one of those stays. */
export function withSummaryFor(given: Message[], cut: Cut): Message[] {
  // An agent may put one object in several places, of which only some are replaced.
  const prompt = given.map((message) => ({ ...message }));
  const replaced = new Set(summarisedIn(prompt, cut));
  const place = prompt.findIndex((message) => (replaced.size > 0 ? replaced.has(message) : !isPreamble(message)));
  const later = prompt.slice(place).filter((message) => !replaced.has(message));
  return [...prompt.slice(0, place), toSummaryMessage(cut.summary), ...later.map(withoutReasoning)];
}

function summarisedIn(prompt: Message[], { summarised, recent }: Cut): Message[] {
  const storedBySign = new Map(
    exchangesIn(summarised).flatMap((stored) => stored.flatMap(signsOf).map((sign) => [sign, stored])),
  );
  for (const sign of recent.flatMap(signsOf)) {
    storedBySign.delete(sign);
  }
  const storedOf = (message: Message | undefined) => message && storedBySign.get(signsOf(message)[0] ?? '');
  // A repeated or wrapped question is known by its answer. An answer alone proves nothing: an agent may add an "OK".
  const partKnownByAnswer = (exchange: Exchange) => {
    const [question, ...answers] = exchange;
    const stored = answers.map(storedOf).find((each) => each && asks(question, each));
    return stored && storedPartOf(exchange, stored);
  };
  // The last is being answered, whatever it looks like.
  const earlier = exchangesIn(prompt).slice(0, -1);
  return earlier.flatMap((exchange, index) => {
    const stored = storedOf(exchange[0]);
    if (stored) {
      return storedPartOf(exchange, stored);
    }
    // What opens this exchange may be the agent's own message, between a question and its answer.
    const before = earlier[index - 1]?.slice(-1) ?? [];
    const rejoined = [...before, ...exchange.slice(1)];
    const askedBefore = storedOf(before[0]);
    const answersThat = askedBefore && exchange.some((message) => storedOf(message) === askedBefore);
    const [likelier, other] = answersThat ? [rejoined, exchange] : [exchange, rejoined];
    return partKnownByAnswer(likelier) ?? partKnownByAnswer(other) ?? [];
  });
}

/** Whether a message has the text of an exchange's question in it. */
function asks(message: Message | undefined, [question]: Exchange): boolean {
  const text = question && textOf(question.content);
  return text && message?.role === 'user' ? textOf(message.content).includes(text) : false;
}

/** The surest first. A question that middleware has rewritten keeps its stamp, and one that an agent has rebuilt its text. */
function signsOf(message: Message): string[] {
  const answerId = readTurnStamp(message)?.answerId;
  const text = textOf(message.content);
  return [
    answerId ? `turn ${answerId}` : [],
    isSummaryMessage(message) ? 'summary' : [],
    text ? `${message.role} ${text}` : [],
  ].flat();
}

/** The messages of an exchange that come from the stored one. The agent has added the rest. */
function storedPartOf(exchange: Exchange, stored: Exchange): Message[] {
  const isWhole = stored.every(({ role }, index) => role === exchange[index]?.role);
  const isStored = ({ content }: Message) => stored.some((message) => isEqualJson(message.content, content));
  const count = isWhole ? stored.length : Math.max(exchange.findLastIndex(isStored) + 1, 1);
  // A call is never parted from its result.
  return exchange.slice(0, exchange[count]?.role === 'tool' ? count + 1 : count);
}

function exchangesIn(prompt: Message[]): Exchange[] {
  const messages = prompt.filter((message) => !isPreamble(message));
  const starts = messages.flatMap(({ role }, index) => (role === 'user' || index === 0 ? index : []));
  return starts.map((start, index) => messages.slice(start, starts[index + 1]));
}
