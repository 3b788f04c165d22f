// What a load of the chat does to the state.

import type { UIMessage } from 'ai';
import { findServerKind } from '../../client/plan';
import type { Found } from '../../client/turn-observer';
import { readAnswerMetadata } from '../../formats/answer-metadata';
import { hasSeenTurnOf, NO_CHAT } from '../../formats/ids';
import type { Entry, Outbox } from '../../formats/outbox';
import { GenkitChatError, toChatError } from '../../genkit/errors';
import { rebuildState } from '../../history/client-state';
import type { LoadedChat } from '../../history/genkit-ui-message';
import { isQuestion } from '../../history/ui-messages';
import { keepingEqual } from './agent-state';
import { errorIn, mapUnsent, unsentIn, without, withoutArrived } from './outbox';
import { canSendAgain, reusing, storedOnScreen, withDraft, withUnsent } from './screen';
import { type State, type Sync, withProblem } from './state';
import { withStop } from './user-actions';

export interface Load extends Found {
  /** Unset if there is nothing to load from, and so the screen is all there is. */
  chat: LoadedChat | undefined;
  /** Whether the transport has a stream to join. */
  canJoin: boolean;
  screen: UIMessage[];
}

const NEVER_ARRIVED = { status: 'UNAVAILABLE', message: 'The message did not reach the server.' };

/** How a stored chat stands. Genkit's own route has no revisions, but names the snapshot of each answer. */
export function basisOf(revision: string | undefined, messages: UIMessage[]): string | undefined {
  return revision ?? messages.map((message) => readAnswerMetadata(message).snapshotId).findLast(Boolean);
}

/** A page that is given its messages shows what is unsent at once, so that a new message takes that along. */
export function afterAttach(state: State, stored: Outbox, screen: UIMessage[]): State {
  const { outbox, known } = state;
  const added = stored.entries.filter(({ id, kind }) => !outbox.some((own) => own.id === id && own.kind === kind));
  const unsent = unsentIn(withoutArrived(added, known.messages, basisOf(known.revision, known.messages), []));
  return {
    ...state,
    sync: { kind: 'unsure' },
    seen: state.seen || (added.length > 0 && stored.revision) || state.seen,
    outbox: [...added, ...outbox],
    drawn: state.history === 'loading' || unsent.length === 0 ? state.drawn : withUnsent(screen, unsent, screen),
  };
}

export function afterLoad(before: State, load: Load, now: number): State {
  const { chat, revision, turnIds, isRunning, screen } = load;
  if (before.seen && revision === NO_CHAT) {
    const error = new GenkitChatError('NOT_FOUND', 'The chat has been deleted.');
    return withProblem({ ...shutOut(before), outbox: [], draft: undefined }, { kind: 'deleted', error });
  }

  const stored = chat && reusing(screen, chat.messages);
  const arrived = stored ? withoutArrived(before.outbox, stored, basisOf(revision, stored), turnIds) : before.outbox;
  const isStaleRedo = isRefusedRedo(before, revision);
  const left = without(
    arrived,
    ({ kind }) =>
      (isStaleRedo && kind === 'redo') ||
      (kind === 'turn' && !isRunning && !load.canJoin && unsentIn(arrived).length === 0),
  );
  const outbox = isRunning || load.canJoin ? left : afterMiss(left, { isChatServer: revision !== undefined });

  const unsent = unsentIn(outbox);
  const messages = withUnsent(withDraft(stored ? storedOnScreen(screen, stored) : screen, chat?.draft), unsent, screen);
  // The SDK streams into the end of the screen, where a question that is not stored would be in the way.
  const endsAsStored =
    messages.at(-1)?.id === (chat?.draft ?? stored?.at(-1))?.id && !unsent.some(({ kind }) => kind === 'redo');
  const joins = load.canJoin && (!isRunning || endsAsStored);
  const isTooEarly = (isRunning && !joins) || unsentIn(outbox, 'waiting', 'missed').length > 0;
  const isStoreless = screen.some(isQuestion) && (findServerKind(screen) ?? 'without-store') === 'without-store';
  const state: State = {
    ...before,
    ...keepingEqual(before, chat ?? (isStoreless ? rebuildState(screen) : before)),
    history: 'shown',
    sync: syncAfterLoad(before.sync, isTooEarly ? { kind: 'waiting', reason: 'too-early' } : { kind: 'current' }),
    failures: joins ? before.failures : 0,
    known: stored ? { messages: stored, revision, olderCursor: chat.olderCursor } : before.known,
    beforeCall: stored ? undefined : before.beforeCall,
    seen: revision,
    running: isRunning ? { ids: turnIds } : undefined,
    draft: chat?.draft,
    turn: joins ? { kind: 'join-due' } : before.turn,
    outbox,
    drawn: messages,
  };
  if (isStaleRedo) {
    return { ...state, problem: undefined, isRetryDue: false, report: before.problem };
  }
  const isStopped = before.running?.isStopped && hasSeenTurnOf(before.seen, revision);
  return withProblemLeft(isStopped ? withStop(state, state.running?.ids.at(-1), now) : state, before, screen);
}

export function afterFailedLoad(before: State, error: GenkitChatError, screen: UIMessage[]): State {
  const { httpStatus } = error;
  const outbox = httpStatus === 403 ? [] : before.outbox;
  const failed: State = {
    ...before,
    history: before.history === 'loading' ? 'lacking' : before.history,
    outbox,
    drawn: withUnsent(screen, unsentIn(outbox), screen),
    // Only something that was never sent can be tried without knowing how the chat stands.
    isRetryDue: before.isRetryDue && before.problem?.kind !== 'connection',
  };
  const state: State = isFinal(error)
    ? shutOut(failed)
    : {
        ...failed,
        sync: syncAfterLoad(before.sync, { kind: 'waiting', reason: 'failed' }),
        failures: before.failures + 1,
      };
  // A catch-up that nobody asked for may fail quietly.
  const isFelt =
    before.history !== 'shown' || before.problem?.kind === 'behind' || httpStatus === 401 || httpStatus === 403;
  return isFelt ? withProblem(state, { kind: 'load', error }) : state;
}

/** Whether asking again would get the same answer. A load gets a 409 if the chat changes or is deleted under it. */
export function isFinal({ status, httpStatus = 0 }: GenkitChatError): boolean {
  return (
    status === 'INVALID_ARGUMENT' || (httpStatus >= 400 && httpStatus < 500 && ![408, 409, 429].includes(httpStatus))
  );
}

/** The server would not go back, because that would hide a turn which this page had not seen. */
function isRefusedRedo({ problem, outbox }: State, revision: string | undefined): boolean {
  const isRefused = problem?.kind === 'behind' && toChatError(problem.error).status === 'ABORTED';
  return isRefused && unsentIn(outbox).some(({ kind, basis }) => kind === 'redo' && !hasSeenTurnOf(basis, revision));
}

function shutOut(state: State): State {
  return {
    ...state,
    history: state.history === 'loading' ? 'lacking' : state.history,
    sync: { kind: 'shut-out' },
    running: undefined,
  };
}

/** A load that was asked for during this one begins at once, however this one has ended. */
function syncAfterLoad(sync: Sync, outcome: Sync): Sync {
  return sync.kind === 'loading' && sync.isOutdated ? { kind: 'unsure' } : outcome;
}

/** A request may be slower than the load that looks for it, so it counts as failed only at the second look. */
function afterMiss(outbox: Entry[], { isChatServer }: { isChatServer: boolean }): Entry[] {
  return mapUnsent(outbox, (entry) => {
    if (entry.status === 'sending' && isChatServer) {
      return { ...entry, status: 'missed' };
    }
    const isLost = ['waiting', 'sending', 'missed'].includes(entry.status);
    return isLost ? { ...entry, status: 'failed', error: entry.error ?? NEVER_ARRIVED } : entry;
  });
}

/** An error stays for as long as there is something to retry. */
function withProblemLeft(state: State, before: State, screen: UIMessage[]): State {
  const { problem } = before;
  const unsentError = errorIn(state.outbox);
  const isJoining = state.turn.kind === 'join-due';
  const hasFailed = unsentError !== undefined || endsInFailure(state);

  if (problem?.kind === 'action' && state.seen === before.seen && !before.isRetryDue) {
    return state;
  }
  // If catching up has brought nothing new, being behind was not the cause.
  const hasBroughtNews = state.drawn?.at(-1) !== screen.at(-1);
  if (problem?.kind === 'behind' && (unsentError || (hasFailed && !hasBroughtNews))) {
    return withProblem(state, { kind: 'turn', error: problem.error });
  }
  if (problem?.kind === 'connection' && isJoining) {
    return state;
  }
  if ((problem?.kind === 'connection' || problem?.kind === 'turn') && hasFailed) {
    return { ...state, problem: { kind: 'turn', error: problem.error } };
  }

  const mended = { ...state, problem: undefined, isRetryDue: state.isRetryDue && !problem };
  if (!unsentError) {
    return mended;
  }
  // An error from before a reload has been told already.
  const left = { kind: 'turn', error: unsentError } as const;
  return errorIn(before.outbox) ? { ...mended, problem: left } : withProblem(mended, left);
}

/** An answer that was stopped, or that reached the token limit, can go on too, but has not failed. */
function endsInFailure({ drawn = [], running }: State): boolean {
  const last = drawn.at(-1);
  const { stopped, finishReason } = last ? readAnswerMetadata(last) : {};
  return !running && canSendAgain(drawn) && !stopped && finishReason !== 'length';
}
