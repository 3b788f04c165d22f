import type { UIMessage } from 'ai';
import type { TurnEvent } from '../../client/turn-observer';
import type { Entry, Outbox, Queued } from '../../formats/outbox';
import type { GenkitChatError } from '../../genkit/errors';
import type { LoadedChat } from '../../history/genkit-ui-message';
import { changeByPart } from './agent-state';
import { afterAttach, afterFailedLoad, afterLoad, type Load } from './loads';
import { without } from './outbox';
import { afterRequestEnd, afterRequestStart, afterTurnEvent, type RequestStart } from './requests';
import { doubted, isBusy, NO_TURN, type Purpose, type State, type WaitingCall, withProblem } from './state';
import { afterUnqueue, screenToGoBackTo } from './taking-back';
import { afterMovingOn, afterQueue, afterRetry, afterStop, withStopNoted } from './user-actions';
import { afterCallWaits, withoutCall } from './waiting-calls';

/** What has happened. `screen` is the SDK's messages at that moment. */
export type Action =
  // The page
  | { type: 'attached'; page: State['page']; stored: Outbox; screen: UIMessage[] }
  | { type: 'page-changed'; page: State['page'] }
  | { type: 'may-have-changed'; revision?: string }
  | { type: 'server-responded'; heartbeatMs: number | undefined }
  // The user
  | { type: 'queued'; entry: Queued; goesFirst: boolean }
  | { type: 'files-read'; id: string; message: Queued['message'] }
  | { type: 'unqueued'; id: string; screen: UIMessage[] }
  | { type: 'moved-on'; screen: UIMessage[] }
  | { type: 'retried'; screen: UIMessage[] }
  | { type: 'stopped' }
  | { type: 'call-waits'; waiting: WaitingCall; screen: UIMessage[] }
  | { type: 'call-goes'; waiting: WaitingCall }
  // Loads
  | { type: 'load-began' }
  | ({ type: 'loaded' } & Load)
  | { type: 'load-failed'; error: GenkitChatError; screen: UIMessage[] }
  | { type: 'older-loaded'; before: string; page: LoadedChat; screen: UIMessage[] }
  | { type: 'switch-began' }
  | { type: 'switch-ended' }
  | { type: 'action-failed'; error: GenkitChatError }
  // Turns
  | { type: 'answers-due'; isDue: boolean }
  | { type: 'call-began'; call: number; purpose: Purpose; screen: UIMessage[] }
  | { type: 'call-ended'; call: number; screen: UIMessage[] }
  | ({ type: 'request-began' } & RequestStart)
  | { type: 'turn-event'; event: TurnEvent }
  | { type: 'data-streamed'; part: { type: string; data: unknown } }
  | { type: 'sdk-failed'; error: Error }
  | { type: 'request-ended'; screen: UIMessage[] }
  | { type: 'rested' }
  | { type: 'stop-given-up' }
  | { type: 'stop-delivered'; requestId: string };

export function reduce(state: State, action: Action, now: number): State {
  const { turn, outbox } = state;
  const request = turn.kind === 'request' ? turn : undefined;
  switch (action.type) {
    case 'attached':
      return afterAttach({ ...state, page: action.page }, action.stored, action.screen);
    case 'page-changed':
      return { ...state, page: action.page, turn: action.page === 'away' && turn.kind === 'join-due' ? NO_TURN : turn };
    case 'may-have-changed':
      return action.revision !== undefined && action.revision === state.seen ? state : doubted(state);
    case 'server-responded':
      return state.server && state.server.heartbeatMs === action.heartbeatMs
        ? state
        : { ...state, server: { heartbeatMs: action.heartbeatMs } };

    case 'queued':
      return afterQueue(state, action.entry, action.goesFirst);
    case 'files-read': {
      const withFiles = (entry: Entry) =>
        entry.kind === 'queued' && entry.id === action.id ? { ...entry, message: action.message } : entry;
      return { ...state, outbox: outbox.map(withFiles) };
    }
    case 'unqueued':
      return afterUnqueue(state, action.id, action.screen);
    case 'moved-on':
      return afterMovingOn(state, action.screen, now);
    case 'retried':
      return afterRetry(state, action.screen);
    case 'stopped':
      return afterStop(state, now);
    case 'call-waits':
      return afterCallWaits(state, action.waiting, action.screen, now);
    case 'call-goes':
      return withoutCall(state, action.waiting);

    case 'load-began':
      return { ...state, sync: { kind: 'loading', isOutdated: false } };
    case 'loaded':
      return afterLoad(state, action, now);
    case 'load-failed':
      return afterFailedLoad(state, action.error, action.screen);
    case 'older-loaded': {
      const { known } = state;
      const { messages, olderCursor } = action.page;
      const drawn = [...messages, ...action.screen];
      // A load that is under way would end in the chat without this page.
      const sync = state.sync.kind === 'loading' ? ({ kind: 'unsure' } as const) : state.sync;
      return known.olderCursor === action.before
        ? { ...state, sync, drawn, known: { ...known, olderCursor, messages: [...messages, ...known.messages] } }
        : state;
    }
    case 'switch-began':
      return {
        ...state,
        turn: { kind: 'switching' },
        problem: undefined,
        outbox: without(outbox, ({ kind }) => kind === 'answers'),
      };
    case 'switch-ended':
      return { ...state, turn: NO_TURN };
    case 'action-failed':
      // Only the reply may have been lost.
      return withProblem(doubted(state), { kind: 'action', error: action.error });

    case 'answers-due':
      return isBusy(state)
        ? state
        : { ...state, turn: action.isDue ? { kind: 'answers-due', isStopped: false } : NO_TURN };
    case 'call-began':
      return {
        ...state,
        beforeCall: screenToGoBackTo(state, action.screen),
        isRetryDue: state.isRetryDue && action.purpose === 'join',
        turn: { kind: 'preparing', call: action.call, purpose: action.purpose, isStopped: false },
      };
    case 'call-ended':
      if (!('call' in turn) || turn.call !== action.call) {
        return state;
      }
      // The SDK has thrown, or has found nothing to join.
      return request ? afterRequestEnd(state, request, action.screen) : { ...state, turn: NO_TURN };
    case 'request-began':
      return afterRequestStart(state, action, now);
    case 'turn-event':
      return request ? withStopNoted(afterTurnEvent(state, request, action.event, now), now) : state;
    case 'data-streamed': {
      const change = changeByPart(state, action.part);
      return change
        ? { ...state, ...change, turn: request ? { ...request, hasChangedAgentState: true } : turn }
        : state;
    }
    case 'sdk-failed':
      return request && !request.failure
        ? { ...state, turn: { ...request, screen: 'lagging', failure: { error: action.error, cause: 'turn' } } }
        : state;
    case 'request-ended':
      return request ? afterRequestEnd(state, request, action.screen) : state;
    case 'rested':
      return turn.kind === 'just-stopped' ? { ...state, turn: NO_TURN } : state;
    case 'stop-given-up':
      return request ? { ...state, turn: { ...request, stop: 'given-up' } } : state;
    case 'stop-delivered':
      return doubted({
        ...state,
        outbox: without(outbox, ({ kind, id }) => kind === 'stop' && id === action.requestId),
      });
  }
}
