// What the hook reads off the messages on the screen, and how it draws them.
import type { UIMessage } from 'ai';
import { readAnswerMetadata } from '../../formats/answer-metadata';
import type { Unsent } from '../../formats/outbox';
import { markRefused, withoutRefusalMark } from '../../formats/refusal';
import { findNextTurn } from '../../history/next-turn';
import { findGreeting, isKeptAnswer } from '../../history/ui-messages';
import { isInterrupt, isToolPart, type UIPart } from '../../history/ui-parts';
import { isEqualJson } from '../../util/json';

/** The stored messages, in the objects that are on the screen where those are equal, so that they do not render again. */
export function reusing(screen: UIMessage[], stored: UIMessage[]): UIMessage[] {
  const onScreen = new Map(screen.map((message) => [message.id, message]));
  return stored.map((message) => {
    const shown = onScreen.get(message.id);
    return shown && isEqualJson(shown, message) ? shown : message;
  });
}

/** The stored chat, with what only the screen has: a greeting, and answers to some of the open calls. */
export function storedOnScreen(screen: UIMessage[], stored: UIMessage[]): UIMessage[] {
  const last = stored.at(-1);
  if (!last) {
    return findGreeting(screen);
  }
  const shown = screen.findLast(({ id }) => id === last.id);
  return shown && waitsOnSameCalls(shown, last, stored) ? stored.with(-1, shown) : stored;
}

/** Puts what the server does not have among the messages. `screen` may hold the answers that it has not kept. */
export function withUnsent(messages: UIMessage[], unsent: Unsent[], screen: UIMessage[]): UIMessage[] {
  const moved = new Set(unsent.flatMap(({ kind, id }) => (kind === 'ask' ? id : [])));
  const unkeptAnswerTo = (id: string) => {
    const index = screen.findIndex((message) => message.id === id);
    const next = index < 0 ? undefined : screen[index + 1];
    return next?.role === 'assistant' && !isKeptAnswer(next) ? [next] : [];
  };
  const unkept = new Set(unsent.flatMap(({ id }) => unkeptAnswerTo(id)));
  // A redo takes the place of its question and of all after it, but not of the unsent questions that go with it.
  const redoneAt = messages.findIndex(({ id }) => unsent.some((entry) => entry.kind === 'redo' && entry.id === id));
  let drawn = messages
    .slice(0, redoneAt < 0 ? undefined : redoneAt)
    .filter((message) => !moved.has(message.id) && !unkept.has(message));

  for (const { kind, id, message, status, afterId } of unsent) {
    const indexOf = (wanted: string | undefined) => drawn.findIndex((each) => each.id === wanted);
    if (kind === 'answers') {
      drawn = drawn.map((each) => (each.id === id ? message : each));
      continue;
    }
    const shown = [
      status === 'refused' ? markRefused(message, 'all') : withoutRefusalMark(message),
      ...unkeptAnswerTo(id),
    ];
    const kept = drawn.filter((each) => each.id !== id);
    const isPlaced = afterId !== undefined && (afterId === '' || indexOf(afterId) >= 0);
    drawn = kept.toSpliced(isPlaced ? indexOf(afterId) + 1 : kept.length, 0, ...shown);
  }
  return reusing(screen, drawn);
}

/** Also takes out the answers to those questions that the server has not kept. */
export function withoutQuestions(screen: UIMessage[], ids: string[]): UIMessage[] {
  const isRemoved = (message: UIMessage | undefined) => message !== undefined && ids.includes(message.id);
  const isUnkept = (message: UIMessage) => message.role === 'assistant' && !isKeptAnswer(message);
  return screen.filter((message, index) => !isRemoved(message) && !(isRemoved(screen[index - 1]) && isUnkept(message)));
}

/** Shows the draft in place of its answer, for as long as a replay has not come as far. */
export function withDraft<UI_MESSAGE extends UIMessage>(
  messages: UI_MESSAGE[],
  draft: UI_MESSAGE | undefined,
): UI_MESSAGE[] {
  if (!draft) {
    return messages;
  }
  const index = messages.findLastIndex(({ id }) => id === draft.id);
  const shown = messages[index];
  if (!shown) {
    return [...messages, draft];
  }
  return progressOf(shown) < progressOf(draft) ? messages.with(index, draft) : messages;
}

function progressOf({ parts }: UIMessage): number {
  const sizeOf = (part: UIPart) =>
    'text' in part ? part.text.length : Number(isToolPart(part) && part.state.startsWith('output-'));
  return parts.reduce((sum, part) => sum + 1 + sizeOf(part), 0);
}

/** The answer with its calls open again. */
export function withoutAnswers(answer: UIMessage): UIMessage {
  const open = new Set(readAnswerMetadata(answer).open);
  const parts = answer.parts.map((part): UIPart => {
    if (!isToolPart(part) || !open.has(part.toolCallId) || !isInterrupt(part)) {
      return part;
    }
    const { approval, output: _, errorText: __, ...call } = part;
    const asked = approval
      ? { state: 'approval-requested', approval: { id: approval.id } }
      : { state: 'input-available' };
    // These are the fields that a call had before it was answered.
    return { ...call, ...asked } as UIPart;
  });
  return { ...answer, parts };
}

export function waitsOnSameCalls(shown: UIMessage, stored: UIMessage, chat: UIMessage[]): boolean {
  const [before, now] = [readAnswerMetadata(shown), readAnswerMetadata(stored)];
  const isWaiting = stored === chat.at(-1) && now.finished && Boolean(now.open?.length);
  return Boolean(
    isWaiting && before.finished && before.snapshotId === now.snapshotId && isEqualJson(before.open, now.open),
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
