// The screen is what the server has confirmed, with the outbox on top.

import type { UIMessage } from 'ai';
import { readAnswerMetadata, withMarks } from '../formats/answer-metadata';
import type { AnswerEntry, CommandEntry, Entry, QuestionEntry } from '../formats/outbox';
import { mapOpenCalls, toClosedCard, toVerdict } from '../history/call-answers';
import { findNextTurn, findSkippedCalls, type NextTurn } from '../history/next-turn';
import { isKeptAnswer } from '../history/ui-messages';
import { isToolPart, type UIPart } from '../history/ui-parts';
import { isEqualJson } from '../util/json';
import type { NewMessage } from './options';
import type { State } from './state';

export function isCommandEntry(entry: Entry): entry is CommandEntry {
  return 'status' in entry;
}

export function isQuestionEntry(entry: Entry): entry is QuestionEntry {
  return 'questionId' in entry;
}

/** Whether an entry has yet to leave, and is not on the screen. */
export function isWaiting({ status }: CommandEntry): boolean {
  return status === 'queued' || status === 'due';
}

/** The commands that no redo hides, with one of these statuses or with any. */
export function activeIn(outbox: Entry[], ...statuses: CommandEntry['status'][]): CommandEntry[] {
  const hidden = outbox.filter(isQuestionEntry).flatMap((entry) => (isWaiting(entry) ? [] : (entry.displaces ?? [])));
  return outbox
    .filter(isCommandEntry)
    .filter(
      ({ requestId, status }) => !hidden.includes(requestId) && (statuses.length === 0 || statuses.includes(status)),
    );
}

/** `shown` is the SDK's messages. Only they have an answer that is streaming, or that Genkit's own route has not kept. */
export function drawScreen({ history, confirmed, draft, outbox, phase }: State, shown: UIMessage[]): UIMessage[] {
  const entries = history === 'loading' ? [] : activeIn(outbox);
  const messages = withEntries(withDraft(confirmed, draft), entries, shown);
  const streaming = phase.kind === 'request' ? shown.findLast(({ id }) => id === phase.answerId) : undefined;
  return reusing(shown, withMessage(messages, streaming));
}

export function withEntries(confirmed: UIMessage[], entries: CommandEntry[], shown: UIMessage[]): UIMessage[] {
  const answered = entries.find((entry) => entry.kind === 'answer');
  let messages = confirmed.map((message) => (message.id === answered?.answerId ? answered.message : message));
  for (const entry of entries.filter(isQuestionEntry).filter((each) => !isWaiting(each))) {
    const { kind, questionId, answerId, status, afterId } = entry;
    const place = messages.findIndex(({ id }) => id === questionId);
    messages = place < 0 ? messages : messages.toSpliced(place, kind === 'redo' ? messages.length : 1);
    if (status === 'refused') {
      const after = messages.findIndex(({ id }) => id === afterId);
      const refused = withMarks(toQuestion(entry), { v: 1, refused: 'all' });
      messages = messages.toSpliced(after >= 0 || afterId === '' ? after + 1 : messages.length, 0, refused);
    } else {
      const unkept = status === 'accepted' ? shown.filter(({ id }) => id === answerId) : [];
      messages = [...withCallsSkipped(messages, answered), toQuestion(entry), ...unkept];
    }
  }
  return messages;
}

/** A question closes the calls before it. Answers that may have arrived stay on their cards until the hook knows. */
function withCallsSkipped(messages: UIMessage[], answered: AnswerEntry | undefined): UIMessage[] {
  const index = messages.findLastIndex(isKeptAnswer);
  const answer = messages[index];
  const isUndecided = answer?.id === answered?.answerId && answered?.status !== 'given';
  return answer && !isUndecided && findSkippedCalls(answer).length > 0
    ? messages.with(
        index,
        mapOpenCalls(answer, ({ part, answer: given }) => toClosedCard(part, toVerdict(given))),
      )
    : messages;
}

/** Puts a message in the place of the one with its id, or at the end. */
export function withMessage(messages: UIMessage[], message: UIMessage | undefined): UIMessage[] {
  const index = messages.findLastIndex(({ id }) => id === message?.id);
  return message ? messages.toSpliced(index < 0 ? messages.length : index, 1, message) : messages;
}

/** The entry's message as the SDK would put it on the screen. */
export function toQuestion({ questionId: id, message: given }: QuestionEntry): UIMessage {
  // The outbox holds what `sendMessage` was given.
  const message = given as NewMessage;
  if (message.parts) {
    return { id, role: message.role ?? 'user', metadata: message.metadata, parts: message.parts };
  }
  const files = Array.isArray(message.files) ? message.files : [];
  const text = 'text' in message && message.text !== undefined ? [{ type: 'text' as const, text: message.text }] : [];
  return { id, role: 'user', metadata: message.metadata, parts: [...files, ...text] };
}

/** The screen without the messages that the server has refused. They take no part in the chat. */
export function withoutRefusedEntries({ outbox }: State, screen: UIMessage[]): UIMessage[] {
  const refused = activeIn(outbox, 'refused').filter(isQuestionEntry);
  return refused.length > 0 ? screen.filter(({ id }) => !refused.some(({ questionId }) => questionId === id)) : screen;
}

export function findNext(state: State, screen: UIMessage[]): NextTurn | undefined {
  return findNextTurn(withoutRefusedEntries(state, screen));
}

/** Whether there is something to send with no new message: a question, the answers to all calls, or an answer cut short. */
export function canBeSent(next: NextTurn | undefined): boolean {
  return next?.kind === 'ask' || (next?.calls.every(({ answer }) => answer) ?? false);
}

/** Whether a chat still waits on the calls of an answer that was on the screen. */
export function waitsOnCallsOf(answer: UIMessage, chat: UIMessage[]): boolean {
  const last = chat.at(-1);
  const [before, now] = [readAnswerMetadata(answer), last && readAnswerMetadata(last)];
  const isSame = last?.id === answer.id && before.snapshotId === now?.snapshotId && isEqualJson(before.open, now?.open);
  return isSame && now?.finished !== false;
}

/** The messages, in the objects that are on the screen where those are equal, so that they do not render again. */
export function reusing(screen: UIMessage[], messages: UIMessage[]): UIMessage[] {
  const onScreen = new Map(screen.map((message) => [message.id, message]));
  return messages.map((message) => {
    const shown = onScreen.get(message.id);
    return shown && isEqualJson(shown, message) ? shown : message;
  });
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
  return measureProgress(shown) < measureProgress(draft) ? messages.with(index, draft) : messages;
}

function measureProgress({ parts }: UIMessage): number {
  const measure = (part: UIPart) =>
    'text' in part ? part.text.length : Number(isToolPart(part) && part.state.startsWith('output-'));
  return parts.reduce((sum, part) => sum + 1 + measure(part), 0);
}
