// The user's UI messages as one stamped Genkit message, and back.

import type { UIMessage } from 'ai';
import { type TurnStamp, withStamp } from '../formats/stamp';
import type { Message, Part } from '../genkit/protocol';
import { fieldsOf } from '../util/json';
import { toSignedContent } from './content';
import { isForModel, type UIPart } from './ui-parts';

/** The field of each kind of part that the message's content holds, so that the stamp need not. */
const CONTENT_FIELDS = new Map<string, 'text' | 'url' | 'data'>([
  ['text', 'text'],
  ['file', 'url'],
  ['data-genkit', 'data'],
]);

/** An agent takes one message a turn, so all the unanswered questions go in one, a blank line apart. */
export function packQuestions(turn: TurnStamp): Message {
  const last = turn.questions.at(-1);
  const content = turn.questions.flatMap((question) => {
    const parts = question.parts.filter(isForModel).flatMap(toSignedContent);
    return question === last ? parts : parts.map(withBlankLine);
  });
  const questions = turn.questions.map((question) => ({ ...question, parts: question.parts.map(withoutContent) }));
  const { genkitChat: _, ...metadata } = fieldsOf(last?.metadata);
  return withStamp<Message>({ role: 'user', content, metadata }, { turn: { ...turn, questions } });
}

export function unpackQuestions(questions: UIMessage[], content: Part[]): UIMessage[] {
  const storedParts = content.values();
  return questions.map((question, index) => {
    const isLast = index === questions.length - 1;
    const parts = question.parts.flatMap((part) => {
      const field = CONTENT_FIELDS.get(part.type);
      if (!field || fieldsOf(part)[field] !== undefined) {
        return part;
      }
      const stored = storedParts.next().value;
      const text = isLast ? stored?.text : stored?.text?.replace(/\n\n$/, '');
      const value = { text, url: stored?.media?.url, data: stored }[field];
      return value === undefined ? [] : { ...part, [field]: value };
    });
    return { ...question, parts };
  });
}

function withBlankLine(part: Part): Part {
  return part.text ? { ...part, text: `${part.text}\n\n` } : part;
}

function withoutContent(part: UIPart): UIPart {
  const field = CONTENT_FIELDS.get(part.type);
  // The field is dropped when the stamp is written as JSON.
  return field && isForModel(part) ? { ...part, [field]: undefined } : part;
}
