// What Stop, Retry and moving on do to the state.

import type { UIMessage } from 'ai';
import type { Queued, Unsent } from '../../formats/outbox';
import { isStoredAs } from './file-swaps';
import { idsOf, mapUnsent, unsentIn } from './outbox';
import { canSendAgain, withoutAnswers, withUnsent } from './screen';
import { doubted, isBusy, NO_TURN, type State } from './state';

export function afterStop(state: State, now: number): State {
  const { turn, running } = state;
  if (turn.kind === 'request') {
    return withStopNoted({ ...state, turn: { ...turn, stop: turn.stop ?? 'wanted' } }, now);
  }
  if (turn.kind === 'preparing' || turn.kind === 'answers-due') {
    return { ...state, turn: { ...turn, isStopped: true } };
  }
  if (running?.ids.length === 0) {
    return { ...state, running: { ...running, isStopped: true } };
  }
  const isJoinDue = turn.kind === 'join-due';
  const problem = state.problem?.kind === 'connection' ? undefined : state.problem;
  return running || isJoinDue || problem !== state.problem
    ? withStop({ ...state, problem, turn: isJoinDue ? NO_TURN : turn }, running?.ids.at(-1), now)
    : state;
}

/** A Stop is in the outbox from the moment that it can name its turn. */
export function withStopNoted(state: State, now: number): State {
  const { turn } = state;
  return turn.kind === 'request' && turn.stop && turn.link !== 'closed' ? withStop(state, turn.requestId, now) : state;
}

export function withStop(state: State, id: string | undefined, now: number): State {
  const canBeStopped = state.server?.heartbeatMs !== undefined;
  const isNew = id && canBeStopped && !idsOf(state.outbox, 'stop').includes(id);
  return isNew ? { ...state, outbox: [...state.outbox, { kind: 'stop', id, at: now }] } : state;
}

export function afterQueue(state: State, queued: Queued, goesFirst: boolean): State {
  const passed = unsentIn(state.outbox).filter(({ kind, error }) => kind === 'answers' || error);
  const entry = passed.length > 0 ? { ...queued, passes: passed.map(({ id }) => id) } : queued;
  return { ...state, outbox: goesFirst ? [entry, ...state.outbox] : [...state.outbox, entry] };
}

/** The user has dismissed an error, or written past it. What goes only on `retry()` makes way. */
export function afterMovingOn(state: State, screen: UIMessage[], now: number): State {
  if (state.turn.kind === 'request' && !state.turn.isJoin) {
    return state;
  }
  const answers = unsentIn(state.outbox).find(({ kind }) => kind === 'answers');
  const redo = unsentIn(state.outbox, 'refused').find(({ kind }) => kind === 'redo');
  const stored = state.known.messages.find(({ id }) => id === redo?.id);
  const outbox = mapUnsent(state.outbox, (entry): Unsent | undefined => {
    if (entry !== redo) {
      // The user has heard of its failure, so no later look tells of that again.
      const status = entry.error && entry.status !== 'refused' ? 'failed' : entry.status;
      return entry === answers ? undefined : { ...entry, status, error: undefined };
    }
    // The stored turns come back, and an edit's text stays below them.
    const id = `${entry.id}-${now}`;
    const afterId = state.known.messages.at(-1)?.id;
    const edit = { ...entry, kind: 'ask', id, message: { ...entry.message, id }, afterId, error: undefined } as const;
    return stored && isStoredAs(entry, stored) ? undefined : edit;
  });
  const drawn = answers
    ? screen.map((message) => (message.id === answers.id ? withoutAnswers(message) : message))
    : state.drawn;
  const movedOn = {
    ...state,
    outbox,
    drawn,
    problem: undefined,
    isRetryDue: false,
    running: state.problem ? undefined : state.running,
  };
  return redo ? doubted(movedOn) : movedOn;
}

export function afterRetry(state: State, screen: UIMessage[]): State {
  const kind = state.problem?.kind;
  if (isBusy(state)) {
    return state;
  }
  if (kind === 'load' || kind === 'deleted') {
    return doubted(state);
  }

  // The refused messages at the end are the ones to send. An earlier one goes if nothing else has failed.
  const refused = unsentIn(state.outbox, 'refused');
  const isRefused = ({ id }: UIMessage) => refused.some((entry) => entry.id === id);
  const atEnd = screen.slice(screen.findLastIndex((message) => !isRefused(message)) + 1);
  const revived = atEnd.length > 0 || kind || canSendAgain(screen) ? atEnd : refused.slice(-1);
  const outbox = mapUnsent(state.outbox, (entry) =>
    revived.some(({ id }) => id === entry.id) ? { ...entry, status: 'failed', afterId: undefined } : entry,
  );
  const drawn = revived.length > 0 ? withUnsent(screen, unsentIn(outbox), screen) : state.drawn;
  const retrying = { ...state, outbox, drawn, isRetryDue: true };
  const mustLookFirst = kind === 'connection' || kind === 'action' || state.sync.kind === 'waiting';
  return mustLookFirst ? doubted(retrying) : retrying;
}
