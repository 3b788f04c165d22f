// What `unqueue` does to the state. If what it takes back had arrived after all, the next load shows it.

import type { UIMessage } from 'ai';
import type { Entry, Unsent } from '../../formats/outbox';
import { errorIn, idsOf, unsentIn, without } from './outbox';
import { withoutAnswers, withoutQuestions } from './screen';
import { doubted, type State } from './state';

export function afterUnqueue(state: State, removedId: string, screen: UIMessage[]): State {
  const question = failedQuestionIn(state.outbox, removedId);
  const outbox = without(
    state.outbox,
    (entry) => entry.id === removedId && (entry.kind === 'queued' || hasFailed(entry)),
  );
  if (!question) {
    return { ...state, outbox };
  }
  const left = { ...state, outbox, isRetryDue: state.isRetryDue && outbox.some(hasFailed) };
  // The turn that may be running is the one that was taken back, so the next message need not wait for it.
  const mended = question.error && !errorIn(outbox) ? { ...left, problem: undefined, running: undefined } : left;
  if (question.kind === 'ask') {
    return { ...mended, drawn: withoutQuestions(screen, [removedId]) };
  }
  const placeIn = (messages: UIMessage[]) => {
    const index = messages.findIndex(({ id }) => id === removedId);
    return index < 0 ? messages.length : index;
  };
  const before = state.beforeCall ?? state.known.messages;
  return doubted({ ...mended, drawn: [...screen.slice(0, placeIn(screen)), ...before.slice(placeIn(before))] });
}

/** The screen to restore if a call that begins now is taken back. It shows nothing that has yet to reach the server. */
export function screenToGoBackTo({ outbox, beforeCall }: State, screen: UIMessage[]): UIMessage[] | undefined {
  const undelivered = unsentIn(outbox, 'sending', 'missed', 'failed', 'refused');
  if (idsOf(undelivered, 'redo').length > 0) {
    return beforeCall;
  }
  const answered = idsOf(undelivered, 'answers');
  return withoutQuestions(screen, idsOf(undelivered, 'ask')).map((message) =>
    answered.includes(message.id) ? withoutAnswers(message) : message,
  );
}

export function failedQuestionIn(outbox: Entry[], id: string): Unsent | undefined {
  return unsentIn(outbox).findLast((entry) => entry.id === id && hasFailed(entry));
}

/** A question keeps the status `sending` after an error, until a load has looked for it. */
function hasFailed(entry: Entry): boolean {
  const isQuestion = entry.kind === 'ask' || entry.kind === 'redo';
  return (
    isQuestion &&
    entry.status !== 'accepted' &&
    (entry.error !== undefined || entry.status === 'failed' || entry.status === 'refused')
  );
}
