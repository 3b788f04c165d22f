// What a load tells of the chat, and of each entry of the outbox.

import type { UIMessage } from 'ai';
import { findServerKind } from '../client/command';
import type { Found } from '../client/hook-link';
import { readAnswerMetadata } from '../formats/answer-metadata';
import type { ViewRequest } from '../formats/chat-wire';
import { hasSeenTurnOf, NO_CHAT } from '../formats/ids';
import type { CommandEntry, Entry, Outbox } from '../formats/outbox';
import { hasAttemptsLeft, type RetryOptions } from '../genkit/connection';
import { GenkitChatError, isOutage, toChatError } from '../genkit/errors';
import { rebuildState } from '../history/client-state';
import type { LoadedChat } from '../history/genkit-ui-message';
import { findGreeting, isKeptAnswer, isQuestion } from '../history/ui-messages';
import { isEqualJson } from '../util/json';
import { afterStop, errorIn, toEntryError, toPassed, withFields, without, withoutArrived } from './outbox';
import {
  activeIn,
  canBeSent,
  drawScreen,
  findNext,
  isCommandEntry,
  isQuestionEntry,
  isWaiting,
  reusing,
  waitsOnCallsOf,
} from './screen';
import { doubted, type Problem, type State, type Sync, withProblem } from './state';

export interface Load extends Found {
  /** Unset if there is nothing to load from, and so the screen is all there is. */
  chat: LoadedChat | undefined;
}

const NEVER_ARRIVED = { status: 'UNAVAILABLE', message: 'The message did not reach the server.' };

/** A page that is given its messages shows what is unsent at once, unless that may be another user's. */
export function afterAttach(state: State, kept: Outbox): State {
  const others = kept.entries.filter((entry) => !state.outbox.some((own) => isSameEntry(own, entry)));
  const entries = others.filter(({ user }) => user === undefined);
  const hidden = others.filter(({ user }) => user !== undefined);
  return withKept({ ...state, sync: { kind: 'unsure' }, hidden }, { ...kept, entries });
}

/** A response has named its user. Another user's entries stay in `storage`. */
export function afterUserNamed(state: State, user: string, readKept: () => Outbox): State {
  if (state.user === user && state.hidden.length === 0) {
    return state;
  }
  const isAnother = state.user !== undefined && state.user !== user;
  const kept = readKept();
  const isWanted = (entry: Entry) => isAnother || state.hidden.some((each) => isSameEntry(each, entry));
  const entries = kept.entries.filter((entry) => entry.user === user && isWanted(entry));
  const named = { ...state, user, hidden: [] };
  return withKept(isAnother ? doubted({ ...named, outbox: [] }) : named, { ...kept, entries });
}

function isSameEntry(a: Entry, b: Entry): boolean {
  return a.kind === b.kind && a.requestId === b.requestId;
}

function withKept(state: State, kept: Outbox): State {
  const added = kept.entries
    // Whatever request carried it is no longer this page's.
    .map(
      (entry): Entry =>
        isCommandEntry(entry) && ['due', 'sending'].includes(entry.status) ? { ...entry, status: 'unknown' } : entry,
    );
  // Without a revision, the messages may be a screen that the app has kept. Then only an answer proves an arrival.
  const { confirmed, known } = state;
  const stored = known.revision ? confirmed : confirmed.slice(0, confirmed.findLastIndex(isKeptAnswer) + 1);
  const arrived = findArrived(added, stored, []).filter(({ status }) => status !== 'refused');
  return {
    ...state,
    seen: state.seen || (added.length > 0 && kept.revision) || state.seen,
    outbox: [...withoutArrived(added, arrived), ...state.outbox],
  };
}

/** What the next load has to ask about. */
export function listOpenRequests(outbox: Entry[]): ViewRequest['requests'] {
  const sent = outbox.filter(isCommandEntry).filter(({ sentAs }) => sentAs.length > 0);
  const oldest = sent.reduce((first, entry) => (entry.at < (first?.at ?? 0) ? entry : first), sent[0]);
  return oldest && { ids: [...new Set(sent.flatMap(({ sentAs }) => sentAs))], since: oldest.since };
}

/** The chat server says which requests it has stored. On any route, a message in the chat proves its own arrival. */
function findArrived(outbox: Entry[], messages: UIMessage[], storedRequests: string[]): CommandEntry[] {
  const ids = new Set(messages.map(({ id }) => id));
  return outbox.filter(isCommandEntry).filter((entry) => {
    const hasMessage = isQuestionEntry(entry) && ids.has(entry.kind === 'ask' ? entry.questionId : entry.answerId);
    return hasMessage || entry.sentAs.some((id) => storedRequests.includes(id));
  });
}

export function afterLoad(before: State, screen: UIMessage[], load: Load): State {
  const { chat, revision, isRunning, latestRequest } = load;
  if (before.seen && revision === NO_CHAT) {
    return afterDeleted(before, screen);
  }

  const stored = chat?.messages.length ? reusing(screen, chat.messages) : findGreeting(before.confirmed);
  const confirmed = chat ? stored : before.confirmed;
  const arrived = findArrived(before.outbox, chat ? confirmed : [], load.storedRequests ?? []);
  const { outbox: left, handedBack } = withoutPointless(
    before,
    withoutArrived(before.outbox, arrived),
    confirmed,
    load,
  );
  const join = load.join?.streamId ? load.join : undefined;
  const outbox = isRunning || join ? left : afterMiss(left, before.problem, revision);

  // The SDK streams into the end of the screen, where a question that is not stored would be in the way.
  const isInTheWay = (entry: CommandEntry) =>
    isQuestionEntry(entry) && !isWaiting(entry) && (entry.status !== 'refused' || entry.kind === 'redo');
  const joins = join && (!isRunning || !activeIn(outbox).some(isInTheWay));
  const isTooEarly =
    (isRunning && !joins) || outbox.some((entry) => isCommandEntry(entry) && entry.status === 'missed');
  const isStoreless = confirmed.some(isQuestion) && (findServerKind(confirmed) ?? 'without-store') === 'without-store';
  const { custom, artifacts = [] } = chat ?? (isStoreless ? rebuildState(screen) : before);
  const state: State = {
    ...before,
    // Equal objects stay, so that no effect of the app runs again.
    custom: isEqualJson(before.custom, custom) ? before.custom : custom,
    artifacts: isEqualJson(before.artifacts, artifacts) ? before.artifacts : artifacts,
    info: !chat || isEqualJson(before.info, chat.info) ? before.info : chat.info,
    history: 'shown',
    // If this load has named no user, the server has none.
    hidden: [],
    sync: syncAfterLoad(before.sync, isTooEarly ? { kind: 'waiting', reason: 'too-early' } : { kind: 'current' }),
    failures: joins ? before.failures : 0,
    isInOutage: false,
    known: chat ? { messages: confirmed, revision, olderCursor: chat.olderCursor } : before.known,
    confirmed,
    seen: revision,
    running: isRunning ? { requestId: latestRequest } : undefined,
    draft: chat?.draft,
    phase: joins ? { kind: 'starting', join, isStopped: false } : before.phase,
    outbox,
  };
  if (handedBack) {
    const error = errorIn(outbox);
    return { ...state, problem: error && { source: 'turn', error }, isRetryDue: false, report: { error: handedBack } };
  }
  const isStopped = before.running?.isStopped && hasSeenTurnOf(before.seen, revision);
  return withProblemLeft(isStopped ? afterStop(state) : state, before, screen);
}

/** The page keeps its messages, but nothing can be sent any more. */
export function afterDeleted(state: State, screen: UIMessage[]): State {
  const error = new GenkitChatError('NOT_FOUND', 'The chat has been deleted.', { reason: 'deleted' });
  const kept = { ...shutOut(state), confirmed: screen, outbox: [], draft: undefined };
  return withProblem(kept, { source: 'load', error });
}

/** Drops what another device has made pointless. The app is told of a redo, so that it can give an edit's text back. */
function withoutPointless(
  { problem }: State,
  outbox: Entry[],
  confirmed: UIMessage[],
  { chat, revision, latestRequest }: Load,
): { outbox: Entry[]; handedBack?: Error | undefined } {
  const answered = without(outbox, (entry) => entry.kind === 'answer' && !waitsOnCallsOf(entry.message, confirmed));
  const redo = activeIn(answered)
    .filter(isQuestionEntry)
    .find((entry) => entry.kind === 'redo' && !isWaiting(entry));
  if (!redo || revision === undefined) {
    return { outbox: answered };
  }
  const { questionId, basis, isEdit } = redo;
  const isRefused = problem?.isHeld && toChatError(problem.error).reason === 'behind';
  const isUnsent = outbox.some((entry) => entry.kind === 'ask' && entry.questionId === questionId);
  const isGone = !isUnsent && !chat?.olderCursor && !confirmed.some(({ id }) => id === questionId);
  const isOvertaken =
    latestRequest && !hasSeenTurnOf(basis?.revision, revision) && !basis?.ownRequests.includes(latestRequest);
  if (!isRefused && !isGone && !(isOvertaken && !isEdit)) {
    return { outbox: answered };
  }
  const text = 'The chat has moved on in another tab or device.';
  const handedBack = isRefused ? problem.error : new GenkitChatError('ABORTED', text, { reason: 'behind' });
  // If the question itself has never arrived, it comes back.
  return { outbox: without(answered, (entry) => entry.kind === 'redo' && entry.questionId === questionId), handedBack };
}

/** A request may be slower than the load that looks for it, so on the chat server it counts as failed only at the second look. */
function afterMiss(outbox: Entry[], problem: Problem | undefined, revision: string | undefined): Entry[] {
  const held = problem?.isHeld ? toChatError(problem.error) : undefined;
  const isFinalLook = revision === undefined || held?.reason === 'behind';
  const looked = outbox.map((entry): Entry => {
    if (!isCommandEntry(entry) || (entry.status !== 'unknown' && entry.status !== 'missed')) {
      return entry;
    }
    if (entry.status === 'unknown' && !isFinalLook) {
      return { ...entry, status: 'missed' };
    }
    const error = entry.error ?? (held?.reason === 'behind' ? toEntryError(held) : NEVER_ARRIVED);
    const failed = { ...entry, status: 'failed' as const, error };
    return failed.kind === 'answer' && failed.isPassed ? toPassed(failed) : failed;
  });
  // With nothing left to find, the page has seen all its own turns.
  const isSettled = !looked.some((entry) => isCommandEntry(entry) && entry.sentAs.length > 0);
  return isSettled ? without(looked, ({ kind }) => kind === 'sent') : looked;
}

/** An error stays for as long as there is something to retry. */
function withProblemLeft(state: State, before: State, screen: UIMessage[]): State {
  const problem = before.problem?.isHeld ? undefined : before.problem;
  const unsentError = errorIn(state.outbox);
  if (problem?.source === 'action' && state.seen === before.seen && !before.isRetryDue) {
    return state;
  }
  if (problem?.source === 'connection' && state.phase.kind === 'starting') {
    return state;
  }
  if (
    (problem?.source === 'connection' || problem?.source === 'turn') &&
    (unsentError || endsInFailure(state, screen))
  ) {
    return { ...state, problem: { source: 'turn', error: problem.error } };
  }

  // A retry has done its work with this load, unless the load only stood in the way of sending.
  const hasRetryLeft = !before.problem || (before.problem.source === 'load' && unsentError !== undefined);
  const mended = { ...state, problem: undefined, isRetryDue: state.isRetryDue && hasRetryLeft };
  if (!unsentError) {
    return mended;
  }
  // An error from before a reload has been told already.
  const left: Problem = { source: 'turn', error: unsentError };
  return errorIn(before.outbox) ? { ...mended, problem: left } : withProblem(mended, left);
}

/** An answer that was stopped or steered, or that reached the token limit, can go on too, but has not failed. */
function endsInFailure(state: State, screen: UIMessage[]): boolean {
  const drawn = drawScreen(state, screen);
  const last = drawn.at(-1);
  const { stopped, steered, finishReason } = last ? readAnswerMetadata(last) : {};
  return !state.running && canBeSent(findNext(state, drawn)) && !stopped && !steered && finishReason !== 'length';
}

export function afterFailedLoad(before: State, error: GenkitChatError, retry: RetryOptions): State {
  const { httpStatus } = error;
  const { problem, failures } = before;
  const waiting = {
    ...before,
    sync: syncAfterLoad(before.sync, { kind: 'waiting', reason: 'failed' }),
    failures: failures + 1,
  };
  if (isOutage(error) && hasAttemptsLeft(failures, retry) && (!problem || problem.isHeld)) {
    return { ...waiting, isInOutage: true };
  }

  const state: State = {
    ...(isFinal(error) ? shutOut(before) : waiting),
    history: before.history === 'loading' ? 'lacking' : before.history,
    isInOutage: false,
    outbox: httpStatus === 403 ? [] : before.outbox,
    // Only something that was never sent can be tried without knowing how the chat stands.
    isRetryDue: before.isRetryDue && problem?.source !== 'connection',
  };
  if (problem?.isHeld && toChatError(problem.error).reason !== 'behind' && !isFinal(error)) {
    const outbox = withFields(state.outbox, activeIn(state.outbox, 'unknown'), { error: toEntryError(error) });
    return withProblem({ ...state, outbox }, { source: problem.source, error });
  }
  // A catch-up that nobody asked for may fail quietly.
  const isFelt = before.history !== 'shown' || problem?.isHeld || httpStatus === 401 || httpStatus === 403;
  return isFelt ? withProblem(state, { source: 'load', error }) : state;
}

/** Whether asking again would get the same answer. The chat may change under a load. */
export function isFinal({ status, reason, httpStatus = 0 }: GenkitChatError): boolean {
  const isRefused = httpStatus >= 400 && httpStatus < 500 && ![408, 409, 429].includes(httpStatus);
  return reason === 'deleted' || (!reason && (status === 'INVALID_ARGUMENT' || isRefused));
}

export function afterOlderPage(state: State, before: string, { messages, olderCursor }: LoadedChat): State {
  const { known, confirmed } = state;
  if (known.olderCursor !== before) {
    return state;
  }
  const all = [...messages, ...known.messages];
  return {
    ...state,
    // A load that is under way would end in the chat without this page.
    sync: state.sync.kind === 'loading' ? { kind: 'unsure' } : state.sync,
    known: { ...known, olderCursor, messages: all },
    confirmed: confirmed === known.messages ? all : [...messages, ...confirmed],
  };
}

function shutOut(state: State): State {
  const history = state.history === 'loading' ? 'lacking' : state.history;
  return { ...state, history, sync: { kind: 'shut-out' }, isInOutage: false, running: undefined };
}

/** A load that was asked for during this one begins at once, however this one has ended. */
function syncAfterLoad(sync: Sync, outcome: Sync): Sync {
  return sync.kind === 'loading' && sync.isOutdated ? { kind: 'unsure' } : outcome;
}
