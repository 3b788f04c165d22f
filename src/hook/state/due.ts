// What the state asks to be done, and what it shows.

import type { ChatStatus, UIMessage } from 'ai';
import type { Queued } from '../../formats/outbox';
import { idsOf, queueIn, unsentIn } from './outbox';
import { hasOpenCalls } from './screen';
import { isBusy, type State } from './state';

/** Work that goes on for as long as the state asks for it, and is aborted once it does not. */
export type Activity = 'load' | 'wait' | 'watch' | 'stop' | 'deliver-stops' | 'let-go';

export function activitiesOf(state: State, { isLive }: { isLive: boolean }): Activity[] {
  const { page, sync, turn, outbox } = state;
  const request = turn.kind === 'request' ? turn : undefined;
  const isFree = page !== 'away' && !isBusy(state) && state.waitingCalls.length === 0;
  // A page that is left still sees its turn onto the server.
  const isLeft = page === 'away' && (request?.isJoin || request?.link !== 'opening') && request?.stop !== 'wanted';
  const wanted: Record<Activity, boolean> = {
    load: isFree && (sync.kind === 'unsure' || sync.kind === 'loading'),
    wait: isFree && sync.kind === 'waiting',
    watch: isLive && page === 'visible' && state.server?.heartbeatMs !== undefined && sync.kind !== 'shut-out',
    stop: request?.stop === 'wanted',
    'deliver-stops': idsOf(outbox, 'stop').some((id) => id !== request?.requestId || request.stop !== 'wanted'),
    'let-go': request !== undefined && (isLeft || request.stop === 'given-up'),
  };
  return (Object.keys(wanted) as Activity[]).filter((name) => wanted[name]);
}

/** `send-past` dismisses the error first, and skips the open calls. */
export type Call = { kind: 'join' | 'send-again' | 'move-on' } | { kind: 'send-queued' | 'send-past'; entry: Queued };

/** The call to make to the SDK now, if any. */
export function dueCallOf(state: State, screen: UIMessage[]): Call | undefined {
  const { page, sync, turn, outbox } = state;
  if (page === 'away' || state.waitingCalls.length > 0) {
    return undefined;
  }
  if (turn.kind === 'join-due') {
    return { kind: 'join' };
  }
  if (isBusy(state) || sync.kind === 'unsure' || sync.kind === 'loading') {
    return undefined;
  }
  if (state.isRetryDue) {
    return { kind: 'send-again' };
  }
  const [entry] = queueIn(outbox);
  if (!entry || isOccupied(state) || idsOf(outbox, 'stop').length > 0) {
    return undefined;
  }
  const passed = queueIn(outbox).flatMap(({ passes = [] }) => passes);
  if (unsentIn(outbox).some(({ id, error }) => error && passed.includes(id))) {
    return hasUnsentRedo(state) ? { kind: 'move-on' } : { kind: 'send-past', entry };
  }
  if (waitsForUser(state, screen)) {
    return undefined;
  }
  return hasUnsentRedo(state) ? { kind: 'send-again' } : { kind: 'send-queued', entry };
}

/** Where a message goes that the user sends now. */
export function placeOfMessage(state: State, screen: UIMessage[]): 'out' | 'queue-front' | 'queue-end' {
  const isQueueAboutToGo = queueIn(state.outbox).length > 0 && !waitsForUser(state, screen);
  if (isOccupied(state) || isQueueAboutToGo) {
    return 'queue-end';
  }
  return hasUnsentRedo(state) ? 'queue-front' : 'out';
}

function isOccupied(state: State): boolean {
  return (
    state.page === 'away' ||
    state.history === 'loading' ||
    isBusy(state) ||
    state.waitingCalls.length > 0 ||
    awaitsServer(state)
  );
}

function waitsForUser({ problem }: State, screen: UIMessage[]): boolean {
  return problem !== undefined || hasOpenCalls(screen);
}

/** A request goes back only for its last question, so a redo cannot travel along with a new one. */
function hasUnsentRedo({ outbox }: State): boolean {
  return unsentIn(outbox).some(({ kind, status }) => kind === 'redo' && status !== 'accepted');
}

/** Whether a turn is under way, or may be, that the SDK does not stream. */
function awaitsServer({ problem, running, outbox, sync }: State): boolean {
  if (problem) {
    return problem.kind === 'behind';
  }
  const isStopped = idsOf(outbox, 'stop').length > 0;
  return (
    sync.kind !== 'current' &&
    sync.kind !== 'shut-out' &&
    !isStopped &&
    (running !== undefined || unsentIn(outbox, 'waiting', 'missed').length > 0)
  );
}

export function statusOf(state: State): ChatStatus {
  const { turn, problem } = state;
  if (turn.kind === 'request' && turn.hasOutput) {
    return 'streaming';
  }
  if ((isBusy(state) && turn.kind !== 'switching') || awaitsServer(state)) {
    return 'submitted';
  }
  return problem ? 'error' : 'ready';
}
