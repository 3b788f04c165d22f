// What the user does: how it becomes an entry of the outbox, and when each entry is due.

import type { UIMessage } from 'ai';
import { isRerun, newCommandIds } from '../formats/command';
import type { AnswerEntry, CommandEntry, Entry, Note, QuestionEntry } from '../formats/outbox';
import { GenkitChatError } from '../genkit/errors';
import { findOpenCalls, mapOpenCalls, type OpenCall, withoutAnswer } from '../history/call-answers';
import { isKeptAnswer } from '../history/ui-messages';
import { fieldsOf, isEqualJson } from '../util/json';
import { randomId } from '../util/random-id';
import {
  activeIn,
  canBeSent,
  findNext,
  isCommandEntry,
  isQuestionEntry,
  isWaiting,
  withoutRefusedEntries,
} from './screen';
import { doubted, IDLE, isBusy, isLooking, isOnChatServer, type State } from './state';

/** The statuses of a command that has been tried, and may be tried again. */
const UNDELIVERED = ['unknown', 'missed', 'failed'] as const;

/** The same list if nothing is removed. */
export function without(outbox: Entry[], isRemoved: (entry: Entry) => boolean): Entry[] {
  return outbox.some(isRemoved) ? outbox.filter((entry) => !isRemoved(entry)) : outbox;
}

export function withFields(outbox: Entry[], changed: Entry[], fields: Partial<CommandEntry>): Entry[] {
  // No caller changes an entry's kind.
  return outbox.map((entry) => (changed.includes(entry) ? ({ ...entry, ...fields } as Entry) : entry));
}

/** Removes every entry for a question, so that no earlier edit of it comes back. */
function withoutQuestion(outbox: Entry[], questionId: string): Entry[] {
  return without(outbox, (entry) => isQuestionEntry(entry) && entry.questionId === questionId);
}

/** Removes entries that have arrived, and with them those that they had displaced. */
export function withoutArrived(outbox: Entry[], arrived: CommandEntry[]): Entry[] {
  const gone = [...arrived, ...displacedBy(arrived, outbox)];
  return without(outbox, (entry) => gone.includes(entry));
}

function displacedBy(entries: CommandEntry[], outbox: Entry[]): Entry[] {
  const requestIds = entries.filter(isQuestionEntry).flatMap(({ displaces = [] }) => displaces);
  return outbox.filter((entry) => isCommandEntry(entry) && requestIds.includes(entry.requestId));
}

export function requestsNoted(outbox: Entry[], kind: Note['kind']): string[] {
  return outbox.flatMap((entry) => (entry.kind === kind ? entry.requestId : []));
}

export function queueIn(outbox: Entry[]): QuestionEntry[] {
  return outbox.filter(isQuestionEntry).filter((entry) => entry.kind === 'ask' && isWaiting(entry));
}

export function errorIn(outbox: Entry[]): GenkitChatError | undefined {
  const { error } = activeIn(outbox).findLast((entry) => entry.error) ?? {};
  return error && new GenkitChatError(error.status, error.message, { reason: error.reason });
}

export function toEntryError({ status, message, reason }: GenkitChatError): CommandEntry['error'] {
  return { status, message, reason };
}

/** A `FileList` has no form as JSON, and is no part of a message yet. */
export function isBeingRead(entry: Entry): boolean {
  return isQuestionEntry(entry) && entry.message.files !== undefined && !Array.isArray(entry.message.files);
}

export function newQuestionEntry(questionId: string, message: object, body: object | undefined): QuestionEntry {
  const given = { questionId, message: fieldsOf(message), body: body && fieldsOf(body) };
  return { kind: 'ask', ...newCommandIds(), at: Date.now(), status: 'queued', sentAs: [], ...given };
}

/** A message goes at once unless something is under way. If an error or an open call is in its way, it is typed past that. */
export function afterAsk(state: State, screen: UIMessage[], entry: QuestionEntry): State {
  const isQueueAboutToGo = queueIn(state.outbox).length > 0 && !waitsForUser(state, screen);
  const mustLook = mustLookForAnswer(state);
  if (isOccupied(state) || isQueueAboutToGo || mustLook) {
    const passes = activeIn(state.outbox)
      .filter(({ kind, status, error }) => error || (kind === 'answer' && status !== 'given'))
      .map(({ requestId }) => requestId);
    const takesQueue = activeIn(state.outbox, ...UNDELIVERED).some(({ requestId }) => passes.includes(requestId));
    const outbox = [...state.outbox, { ...entry, passes, takesQueue }];
    return { ...(mustLook ? doubted(state) : state), outbox };
  }
  const movedOn = afterMovingOn(state);
  return withQuestionsDue({ ...movedOn, outbox: [...movedOn.outbox, { ...entry, takesQueue: true }] });
}

/** Genkit's own route would go back before an approval that has arrived, so the hook looks for that first. */
export function mustLookForAnswer(state: State): boolean {
  return !isOnChatServer(state) && activeIn(state.outbox, 'unknown').some(({ kind }) => kind === 'answer');
}

/** An edit or a regenerate stops the running turn, and goes ahead of the queue. */
export function afterRedo(state: State, screen: UIMessage[], entry: QuestionEntry): State {
  const { questionId } = entry;
  const replacedIds = screen.slice(screen.findIndex(({ id }) => id === questionId)).map(({ id }) => id);
  // An earlier redo that still waits for the Stop gives way, if this one goes back at least as far.
  const outbox = without(
    state.outbox,
    (each) => each.kind === 'redo' && each.status === 'due' && replacedIds.includes(each.questionId),
  );
  const displaced = activeIn(outbox).filter((each) =>
    replacedIds.includes(isQuestionEntry(each) ? each.questionId : each.answerId),
  );
  const earlier = displaced.filter(isQuestionEntry);
  // The user has not seen the turns that an earlier redo hides, whatever has been loaded since.
  const { revision = state.seen, ownRequests = [] } = earlier.find(({ basis }) => basis)?.basis ?? {};
  const redo: QuestionEntry = {
    ...entry,
    kind: 'redo',
    status: 'due',
    isEdit:
      entry.isEdit || earlier.some((each) => each.questionId === questionId && (each.kind === 'ask' || each.isEdit)),
    basis: {
      revision,
      ownRequests: [...ownRequests, ...requestsNoted(outbox, 'sent'), ...earlier.flatMap(({ sentAs }) => sentAs)],
    },
    displaces: [...displaced.map(({ requestId }) => requestId), ...earlier.flatMap(({ displaces = [] }) => displaces)],
  };
  // Unsent questions before it go with it.
  const carried = activeIn(outbox, ...UNDELIVERED).filter((each) => each.kind === 'ask' && !displaced.includes(each));
  return afterStop({ ...state, outbox: [...withFields(outbox, carried, { status: 'due' }), redo] });
}

/** The SDK takes the answers to calls, so they are the one thing that the hook reads from the screen. */
export function withGivenAnswers(state: State, screen: UIMessage[]): State {
  const next = state.phase.kind === 'request' ? undefined : findNext(state, screen);
  if (next?.kind !== 'answer') {
    return state;
  }
  const { answer: message, calls } = next;
  const earlier = activeIn(state.outbox).find((entry) => entry.kind === 'answer');
  const before =
    earlier?.answerId === message.id ? earlier.message : state.confirmed.findLast(({ id }) => id === message.id);
  const listAnswers = (open: OpenCall[]) => open.map(({ answer }) => answer);
  if (!before || isEqualJson(listAnswers(calls), listAnswers(findOpenCalls(before)))) {
    return state;
  }
  const ids = { requestId: randomId(), answerId: message.id };
  const entry: AnswerEntry = { kind: 'answer', ...ids, at: Date.now(), status: 'given', sentAs: [], message };
  return { ...state, outbox: [...without(state.outbox, (each) => each === earlier), entry] };
}

export function afterStop(state: State): State {
  const { phase, running } = state;
  if (phase.kind === 'request') {
    return withStopNoted({ ...state, phase: { ...phase, stop: phase.stop ?? 'wanted' } });
  }
  const isJoinDue = phase.kind === 'starting' && phase.join !== undefined;
  if ((phase.kind === 'starting' && !isJoinDue) || phase.kind === 'answers-due') {
    return { ...state, phase: { ...phase, isStopped: true } };
  }
  if (running && running.requestId === undefined) {
    return { ...state, running: { isStopped: true } };
  }
  const problem = state.problem?.source === 'connection' ? undefined : state.problem;
  const stopped = withStop({ ...state, problem, phase: isJoinDue ? IDLE : phase }, running?.requestId);
  return running || isJoinDue || problem !== state.problem ? stopped : state;
}

/** A Stop is in the outbox for as long as the turn may be running. */
export function withStopNoted(state: State): State {
  const { phase } = state;
  return phase.kind === 'request' && phase.stop && phase.link !== 'closed' ? withStop(state, phase.requestId) : state;
}

function withStop(state: State, requestId: string | undefined): State {
  const isNew = requestId && isOnChatServer(state) && !requestsNoted(state.outbox, 'stop').includes(requestId);
  return isNew ? { ...state, outbox: [...state.outbox, { kind: 'stop', requestId, at: Date.now() }] } : state;
}

/** The user has dismissed an error, or written past it. What goes only on `retry()` makes way. */
export function afterMovingOn(state: State): State {
  if (state.phase.kind === 'request' && !state.phase.join) {
    return state;
  }
  const redo = activeIn(state.outbox, 'refused').find((entry) => entry.kind === 'redo');
  let { outbox } = state;
  if (redo?.kind === 'redo') {
    // The stored turns come back, and an edit's text stays below them.
    const afterId = state.confirmed.at(-1)?.id;
    const text: QuestionEntry = {
      ...newQuestionEntry(randomId(), redo.message, redo.body),
      status: 'refused',
      afterId,
    };
    outbox = [...withoutQuestion(outbox, redo.questionId), ...(redo.isEdit ? [text] : [])];
  }
  const active = activeIn(outbox);
  outbox = outbox.flatMap((entry): Entry | [] => {
    if (!isCommandEntry(entry) || !active.includes(entry)) {
      return entry;
    }
    if (entry.kind === 'answer') {
      return entry.status === 'refused' ? [] : toPassed(entry);
    }
    // The user has heard of its failure, so no later look tells of that again.
    return entry.error
      ? { ...entry, status: entry.status === 'refused' ? 'refused' : 'failed', error: undefined }
      : entry;
  });
  return {
    ...state,
    outbox,
    problem: undefined,
    isRetryDue: false,
    running: state.problem ? undefined : state.running,
  };
}

/** Once it is known that they never arrived, approvals are taken off their cards. Denials and outputs go with the message. */
export function toPassed(entry: AnswerEntry): AnswerEntry {
  if (entry.status !== 'failed') {
    return entry.status === 'given' ? entry : { ...entry, isPassed: true, error: undefined };
  }
  const message = mapOpenCalls(entry.message, ({ part, answer }) => (isRerun(answer) ? withoutAnswer(part) : part));
  return { ...entry, requestId: randomId(), status: 'given', sentAs: [], isPassed: false, error: undefined, message };
}

export function afterRetry(state: State, screen: UIMessage[]): State {
  const { problem, sync } = state;
  if (isBusy(state)) {
    return state;
  }
  if (problem?.source === 'load') {
    return doubted({ ...state, isRetryDue: state.history === 'shown' && errorIn(state.outbox) !== undefined });
  }

  // The refused messages at the end are the ones to send. An earlier one goes if nothing else has failed.
  const refused = activeIn(state.outbox, 'refused').filter(isQuestionEntry);
  const lastId = withoutRefusedEntries(state, screen).at(-1)?.id;
  const endIds = screen.slice(screen.findLastIndex(({ id }) => id === lastId) + 1).map(({ id }) => id);
  const atEnd = refused.filter(({ questionId }) => endIds.includes(questionId));
  const revived = atEnd.length > 0 || problem || canBeSent(findNext(state, screen)) ? atEnd : refused.slice(-1);
  const outbox = withFields(state.outbox, revived, { status: 'failed', afterId: undefined });
  const retrying = { ...state, outbox, isRetryDue: true };
  const mustLookFirst = (problem && problem.source !== 'turn') || sync.kind === 'waiting' || mustLookForAnswer(state);
  return mustLookFirst ? doubted(retrying) : retrying;
}

/** If what is taken back had arrived after all, the next load shows it. */
export function afterUnqueue(state: State, questionId: string): State {
  const entry = activeIn(state.outbox)
    .filter(isQuestionEntry)
    .findLast((each) => each.questionId === questionId);
  if (entry?.kind === 'ask' && isWaiting(entry)) {
    return { ...state, outbox: withoutQuestion(state.outbox, questionId) };
  }
  if (!entry || !(entry.status === 'failed' || entry.status === 'refused' || (entry.error && entry.status !== 'due'))) {
    return state;
  }
  const outbox = withoutQuestion(state.outbox, questionId);
  const error = errorIn(outbox);
  const left = { ...state, outbox, isRetryDue: state.isRetryDue && error !== undefined };
  // The turn that may be running is the one that was taken back, so the next message need not wait for it.
  const mended = entry.error ? { ...left, problem: undefined, running: undefined } : left;
  return doubted(error ? { ...left, problem: state.problem ?? { source: 'turn', error } } : mended);
}

/** `messages` has been put on the screen. An unsent question that it lacks has been taken back. */
export function afterSetMessages(state: State, messages: UIMessage[]): State {
  const { phase } = state;
  const unsent = activeIn(state.outbox)
    .filter(isQuestionEntry)
    .filter((entry) => !isWaiting(entry));
  const removed = unsent.filter(
    ({ questionId, status }) => status !== 'sending' && !messages.some(({ id }) => id === questionId),
  );
  const outbox = removed.reduce((left, { questionId }) => withoutQuestion(left, questionId), state.outbox);
  const unconfirmedIds = unsent.flatMap(({ questionId, answerId }) => [questionId, answerId]);
  const confirmed = messages.filter(({ id }) => !unconfirmedIds.includes(id) && id !== state.draft?.id);
  const isExact = phase.kind === 'request' && phase.screen === 'exact';
  return {
    ...state,
    confirmed,
    // The cards are as the app has made them.
    outbox: without(outbox, (entry) => entry.kind === 'answer' && entry.status === 'given'),
    phase: isExact ? { ...phase, screen: 'inexact' } : phase,
  };
}

/** Begins the next request, if one is due. */
export function withNextStarted(given: State, screen: UIMessage[]): State {
  const state: State = given.phase.kind === 'just-stopped' ? { ...given, phase: IDLE } : given;
  const { outbox } = state;
  if (state.page === 'away' || state.waitingSwitches > 0 || isBusy(state)) {
    return state;
  }
  if (activeIn(outbox, 'due').length > 0) {
    return withDueStarted(state);
  }
  if (isLooking(state)) {
    return state;
  }
  if (state.isRetryDue) {
    return canBeSent(findNext(state, screen))
      ? withRetryStarted(state, screen)
      : withNextStarted(afterMovingOn(state), screen);
  }
  const queue = queueIn(outbox);
  if (queue.length === 0 || isOccupied(state) || requestsNoted(outbox, 'stop').length > 0) {
    return state;
  }
  const passed = queue.flatMap(({ passes = [] }) => passes);
  if (activeIn(outbox).some(({ requestId, error }) => error && passed.includes(requestId))) {
    return withDueStarted(withQuestionsDue(afterMovingOn(state)));
  }
  if (!waitsForUser(state, screen)) {
    return withDueStarted(withQuestionsDue(state));
  }
  // A steering message counts as typed past the calls that its turn has left open.
  const steering = isOnChatServer(state) && !state.problem ? queue.filter(({ steers }) => steers) : [];
  return steering.length > 0
    ? withDueStarted(withQuestionsDue({ ...state, outbox: withFields(outbox, steering, { takesQueue: true }) }))
    : state;
}

/** Sends what has not arrived, or else whatever the chat has left to do. */
export function withRetryStarted(state: State, screen: UIMessage[]): State {
  const active = activeIn(state.outbox);
  const questions = activeIn(state.outbox, ...UNDELIVERED).filter(isQuestionEntry);
  const last = questions.length > 0 ? questions : activeIn(state.outbox, 'accepted').slice(-1);
  const answers = findNext(state, screen)?.kind === 'answer' ? active.filter(({ kind }) => kind === 'answer') : [];
  // Genkit's own route begins a failed answer again.
  const end = state.confirmed.at(-1);
  const confirmed = end?.role === 'assistant' && !isKeptAnswer(end) ? state.confirmed.slice(0, -1) : state.confirmed;
  return withDueStarted({
    ...state,
    confirmed,
    outbox: withFields(state.outbox, [...last, ...answers], { status: 'due' }),
  });
}

/** A request goes back only for its last question, so the queue cannot travel with a redo. */
function withQuestionsDue(state: State): State {
  const unsent = activeIn(state.outbox, ...UNDELIVERED).filter(isQuestionEntry);
  const queue = unsent.some(({ kind }) => kind === 'redo') ? [] : queueIn(state.outbox);
  const count = Math.max(queue.findLastIndex(({ takesQueue }) => takesQueue) + 1, 1);
  return { ...state, outbox: withFields(state.outbox, [...unsent, ...queue.slice(0, count)], { status: 'due' }) };
}

/** The entries of one request go to the end of the outbox, which is where the screen shows them. */
function withDueStarted(state: State): State {
  const due = activeIn(state.outbox, 'due');
  const ordered = [
    ...due.filter(({ sentAs }) => sentAs.length > 0),
    ...due.filter(({ sentAs }) => sentAs.length === 0),
  ];
  const count = ordered.findIndex((entry) => isQuestionEntry(entry) && (entry.goesAlone || entry.kind === 'redo')) + 1;
  const batch = ordered.slice(0, count || undefined);
  // These keep their place after the questions that go with a redo, in case they come back.
  const displaced = displacedBy(batch, state.outbox);
  const others = without(state.outbox, (entry) => [...batch, ...displaced].includes(entry));
  const outbox = [...others, ...withFields(batch, batch, { status: 'sending', isPassed: false }), ...displaced];
  return {
    ...state,
    // The user has moved on, so a load that fails from now on is no error.
    history: 'shown',
    outbox: withFields(outbox, activeIn(outbox), { error: undefined }),
    phase: { kind: 'starting', isStopped: state.phase.kind === 'answers-due' && state.phase.isStopped },
    draft: undefined,
    isRetryDue: false,
    problem: undefined,
  };
}

function isOccupied(state: State): boolean {
  // Hidden entries may be this user's, and then they come first.
  const awaitsUser = state.hidden.length > 0 && !state.problem;
  const isLoading = state.page === 'away' || state.history === 'loading' || awaitsUser;
  const hasNext = state.waitingSwitches > 0 || activeIn(state.outbox, 'due').length > 0;
  return isLoading || hasNext || isBusy(state) || awaitsServer(state);
}

function waitsForUser(state: State, screen: UIMessage[]): boolean {
  return state.problem !== undefined || findNext(state, screen)?.kind === 'answer';
}

/** Whether a turn is under way, or may be, that the SDK does not stream. */
export function awaitsServer({ problem, running, outbox, sync }: State): boolean {
  if (problem) {
    return Boolean(problem.isHeld);
  }
  const isSettled = sync.kind === 'current' || sync.kind === 'shut-out' || requestsNoted(outbox, 'stop').length > 0;
  return !isSettled && (running !== undefined || activeIn(outbox, 'missed').length > 0);
}

/** `sendMessage` throws, so the message is the app's again. What was to go with it goes without it. */
export function afterUnreadFiles(state: State, unread: QuestionEntry[]): State {
  const outbox = without(state.outbox, (entry) => unread.some((each) => each === entry));
  const isStarting = unread.some(({ status }) => status === 'sending');
  return isStarting
    ? { ...state, phase: IDLE, outbox: withFields(outbox, activeIn(outbox, 'sending'), { status: 'due' }) }
    : { ...state, outbox };
}
