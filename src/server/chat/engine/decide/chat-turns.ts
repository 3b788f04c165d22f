import type { Message } from '../../../../genkit/protocol';
import { asks, type StoredTurn, toStoredTurns } from '../../../../history/stored-turns';
import { isRestoredId, restoredId } from '../../../../history/ui-messages';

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
