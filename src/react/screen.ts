// What the hook reads off the messages on the screen.
import type { UIMessage } from 'ai';
import { answerMetadataOf } from '../formats/answer-metadata';
import { greetingOf, isKeptAnswer } from '../history/ui-messages';
import { findNextTurn } from '../turn/next-turn';
import { isEqualJson } from '../util/json';

/** The loaded chat, with what only the screen has: a greeting, answers to calls not sent yet, questions not delivered. */
export function mergeLoaded<UI_MESSAGE extends UIMessage>(
  screen: UI_MESSAGE[],
  loaded: UI_MESSAGE[],
  delivered: Set<string>,
): UI_MESSAGE[] {
  const onScreen = new Map(screen.map((message) => [message.id, message]));
  const greeting = new Set(greetingOf(screen));
  const stored = loaded.length > 0 ? loaded : screen.filter((message) => greeting.has(message));
  const merged = stored.map((message) => {
    const shown = onScreen.get(message.id);
    const isSame = shown && (isEqualJson(shown, message) || waitsOnSameCalls(shown, message, stored));
    return isSame ? shown : message;
  });

  const tail = screen.slice(screen.findLastIndex(isKeptAnswer) + 1);
  const storedParts = new Map(stored.map(({ id, parts }) => [id, parts]));
  const isUndelivered = ({ id, role, parts }: UIMessage) =>
    role === 'user' && !delivered.has(id) && !isEqualJson(storedParts.get(id), parts);
  const first = tail.find(isUndelivered);
  if (!first) {
    return merged;
  }
  // An edit that was not delivered takes the place of the stored question.
  const editedAt = merged.findIndex(({ id }) => id === first.id);
  return [...merged.slice(0, editedAt < 0 ? undefined : editedAt), ...tail.slice(tail.indexOf(first))];
}

function waitsOnSameCalls(shown: UIMessage, stored: UIMessage, chat: UIMessage[]): boolean {
  const [before, now] = [answerMetadataOf(shown), answerMetadataOf(stored)];
  const hasOpenCalls = stored === chat.at(-1) && now.finished && Boolean(now.open?.length);
  return Boolean(
    hasOpenCalls && before.finished && before.snapshotId === now.snapshotId && isEqualJson(before.open, now.open),
  );
}

export function hasOpenCalls(messages: UIMessage[]): boolean {
  return findNextTurn(messages)?.kind === 'answer-calls';
}

/** Whether there is something to send with no new message: a question, the answers to all calls, or an answer cut short. */
export function canSendAgain(messages: UIMessage[]): boolean {
  const next = findNextTurn(messages);
  return next?.kind === 'ask' || (next?.calls.every(({ answer }) => answer.kind !== 'unanswered') ?? false);
}

/** The SDK's own predicates also hold for results that the agent already has, as in an answer stopped just after them. */
export function hasAllAnswers({ messages }: { messages: UIMessage[] }): boolean {
  return hasOpenCalls(messages) && canSendAgain(messages);
}
