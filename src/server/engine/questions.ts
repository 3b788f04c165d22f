import type { UIMessage } from 'ai';
import { readAnswerMetadata, withMarks, withoutMarks } from '../../formats/answer-metadata';
import type { TurnStamp } from '../../formats/stamp';
import { isRequest, isResponse } from '../../genkit/parts';
import { type Message, type Metadata, PartSchema } from '../../genkit/protocol';
import { packQuestions } from '../../history/questions';
import { asks, type StoredTurn, toStoredTurns } from '../../history/stored-turns';
import { isRestoredId, restoredId } from '../../history/ui-messages';
import { isEqualJson } from '../../util/json';
import { read } from '../../util/schema';
import { badRequest } from '../errors';

/** Keys that Genkit, its middleware, a provider or this server acts on. */
const RESERVED_METADATA = new Set([
  ...['genkitChat', 'agentPreamble', 'preamble', '_genkit_history', 'purpose', 'pending', 'cache'],
  ...['interrupt', 'resolvedInterrupt', 'resumed', 'pendingOutput', 'partial', 'agents-middleware-instructions'],
]);

/** One question as the message that the session stores. */
export function toStoredQuestion(turn: TurnStamp): Message {
  const packed = packQuestions(turn);
  const content = packed.content.map((part) => {
    const checked = read(PartSchema, part);
    if (!checked) {
      throw badRequest('A part of the message is malformed.');
    }
    if (isRequest(checked) || isResponse(checked)) {
      throw toolPartsRefused();
    }
    return { ...checked, metadata: withoutReserved(checked.metadata) };
  });
  return {
    role: 'user',
    content,
    metadata: { ...withoutReserved(packed.metadata), genkitChat: packed.metadata?.genkitChat },
  };
}

export function withoutReserved(metadata: Metadata | undefined): Metadata | undefined {
  return metadata && Object.fromEntries(Object.entries(metadata).filter(([key]) => !RESERVED_METADATA.has(key)));
}

export function toolPartsRefused() {
  return badRequest('A user message cannot hold a tool request or response.');
}

/** A question stays its author's, or nobody's, when someone else regenerates the answer. An edit is the editor's. */
export function withAuthorKept(question: UIMessage, stored: UIMessage | undefined): UIMessage {
  if (!stored || !isEqualJson(question.parts, stored.parts)) {
    return question;
  }
  const { author } = readAnswerMetadata(stored);
  return author === undefined ? withoutMarks(question) : withMarks(question, { author });
}

export function withoutSystem(messages: Message[]): Message[] {
  return messages.filter(({ role }) => role !== 'system');
}

/**
 * The turns of a history, under the ids that a client sees. A client gets no system messages, so those do not count.
 * `offset` is the number of the chat's messages before these.
 */
export function splitIntoTurns(history: Message[], offset = 0): StoredTurn[] {
  const positions = history.flatMap(({ role }, position) => (role === 'system' ? [] : position));
  return toStoredTurns(withoutSystem(history), offset).map((turn) => ({ ...turn, start: positions[turn.start] ?? 0 }));
}

export function findTurnAsking(
  { history, turns, offset }: { history: Message[]; turns: StoredTurn[]; offset: number },
  questionId: string,
): StoredTurn | undefined {
  const turn = turns.findLast((each) => asks(each, questionId));
  if (turn || !isRestoredId(questionId)) {
    return turn;
  }
  // A `clientTransform` that strips metadata leaves a client with ids that count the messages.
  const message = withoutSystem(history).find((_, index) => restoredId(offset + index) === questionId);
  // The ids in a page also count the system messages before it.
  const inPage = () => turns.find(({ start }) => restoredId(offset + start) === questionId);
  return turns.find(({ start }) => history[start] === message) ?? inPage();
}
