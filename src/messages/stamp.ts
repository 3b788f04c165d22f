import type { UIMessage } from 'ai';
import { fieldsOf, isString } from '../json';
import type { Message, Metadata, Part } from '../protocol';
import { signedContentOf } from './to-genkit';
import { isForModel, isMessageList, type ToolPart, type UIPart } from './ui-parts';

// What we write into snapshots, under `metadata.genkitChat`. It is a format: see docs/formats.md.

/** Marks the message that begins a turn. */
export interface TurnStamp {
  /** The user's messages. In a user message, their parts lack what its content holds. Empty for a hidden turn. */
  questions: UIMessage[];
  answerId: string;
  /** The snapshot of the answer before them on the screen. */
  base?: string;
}

/** How a card looked, where its response alone does not say. */
export type Card = Partial<Pick<ToolPart, 'state' | 'output' | 'errorText' | 'approval'>>;

export interface Stamp {
  turn?: TurnStamp;
  /** On a tool response: one for each call of the message that it answers. */
  cards?: (Card | undefined)[];
}

export function stamp(fields: Stamp): Metadata {
  return { genkitChat: { v: 1, ...fields } };
}

/** A damaged stamp, or one of a later version, reads as none. */
export function readStamp(metadata: Metadata | undefined): Stamp {
  const { v, turn, cards = [] } = fieldsOf(metadata?.genkitChat);
  const { answerId, questions } = fieldsOf(turn);
  const isWhole = v === 1 && Array.isArray(cards) && (!turn || (isString(answerId) && isMessageList(questions)));
  // Checked as far as a restore relies on it.
  return isWhole ? ({ turn, cards } as Stamp) : {};
}

/** A turn begins in a user message, or in the response to a call that the user typed past. */
export function turnStampOf(message: Partial<Message>): TurnStamp | undefined {
  return [message, ...(message.content ?? [])].map(({ metadata }) => readStamp(metadata).turn).find(Boolean);
}

/** An agent takes one message a turn, so all the unanswered questions go in one, a blank line apart. */
export function packQuestions(turn: TurnStamp): Message {
  const last = turn.questions.at(-1);
  const content = turn.questions.flatMap((question) =>
    question.parts
      .filter(isForModel)
      .flatMap(signedContentOf)
      .map((part) => (part.text && question !== last ? { ...part, text: `${part.text}\n\n` } : part)),
  );
  const questions = turn.questions.map((question) => ({ ...question, parts: question.parts.map(hollow) }));

  return {
    role: 'user',
    content,
    metadata: { ...fieldsOf(last?.metadata), ...stamp({ turn: { ...turn, questions } }) },
  };
}

export function unpackQuestions(questions: UIMessage[], content: Part[]): UIMessage[] {
  let next = 0;
  return questions.map((question, index) => ({
    ...question,
    parts: question.parts.flatMap((part) => {
      const field = CONTENT_FIELD[part.type];
      if (!field || field in part) return part;
      const stored = content[next++];
      const text = index < questions.length - 1 ? stored?.text?.replace(/\n\n$/, '') : stored?.text;
      const value = { text, url: stored?.media?.url, data: stored }[field];
      return value === undefined ? [] : { ...part, [field]: value };
    }),
  }));
}

const CONTENT_FIELD: Record<string, 'text' | 'url' | 'data'> = { text: 'text', file: 'url', 'data-genkit': 'data' };

/** The field is dropped when the stamp is written as JSON. */
function hollow(part: UIPart): UIPart {
  const field = isForModel(part) && CONTENT_FIELD[part.type];
  return field ? { ...part, [field]: undefined } : part;
}
