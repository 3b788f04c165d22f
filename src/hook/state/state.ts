// All that the hook knows. This folder is pure: `reducer.ts` changes the state, and `due.ts` reads what to do from it.

import type { UIMessage } from 'ai';
import type { FailureCause } from '../../client/turn-observer';
import { isRunningAt } from '../../formats/ids';
import type { Entry } from '../../formats/outbox';
import { type GenkitChatError, toChatError } from '../../genkit/errors';
import type { Artifact } from '../../genkit/protocol';
import type { LoadedChat } from '../../history/genkit-ui-message';
import { isQuestion } from '../../history/ui-messages';

/** Whether the screen equals what the server has. Until the hook knows, it keeps asking. */
export type Sync =
  | { kind: 'current' }
  | { kind: 'unsure' }
  /** With `isOutdated`, the chat may have changed again since this load began. */
  | { kind: 'loading'; isOutdated: boolean }
  /** The last load failed, or what it looked for may yet come. */
  | { kind: 'waiting'; reason: 'failed' | 'too-early' }
  /** The chat is deleted, or closed to this user. Asking again would not help. */
  | { kind: 'shut-out' };

/** What a call to the SDK is for. A `retry` adds no message of its own. */
export type Purpose = 'send' | 'edit' | 'retry' | 'join';

/** One request of the SDK's chat, from its start until the SDK has read its last chunk. */
export interface Request {
  kind: 'request';
  /** The call that made it. Unset if the SDK sent answers by itself. */
  call: number | undefined;
  /** True if it streams a turn that was sent earlier, or by someone else. */
  isJoin: boolean;
  requestId: string | undefined;
  link: 'opening' | 'open' | 'reconnecting' | 'closed';
  /** `given-up`: the server could not be told, so the stream is let go, and the Stop waits in the outbox. */
  stop: 'wanted' | 'given-up' | undefined;
  /** How the screen will stand once the turn has streamed. `exact` is the known chat and this turn. */
  screen: 'exact' | 'altered-by-app' | 'lagging' | 'behind';
  hasOutput: boolean;
  hasChangedAgentState: boolean;
  /** Set once the server has had its last word. */
  result?: { revision: string | undefined; isAnswered: boolean };
  failure?: { error: GenkitChatError | Error; cause: FailureCause };
}

export type Turn =
  | { kind: 'none' }
  /** The SDK is about to send the answers to all calls. It may still think better of it, so nothing waits for that. */
  | { kind: 'answers-due'; isStopped: boolean }
  /** The SDK is about to ask whether to send by itself. */
  | { kind: 'just-stopped' }
  | { kind: 'join-due' }
  /** The SDK has been called, and has not reached the transport. Reading a file takes a while. */
  | { kind: 'preparing'; call: number; purpose: Purpose; isStopped: boolean }
  | Request
  | { kind: 'switching' };

/** An edit, a regenerate or a switch of versions, from the user's click until the SDK is called. */
export interface WaitingCall {
  /** The question that the call will send. */
  edit: UIMessage | undefined;
}

/** What went wrong last, and so what `retry()` has to do. */
interface Problem {
  /**
   * `connection`: the turn may still be running. `behind` shows as no error, unless catching up does not help.
   * `action` is a switch of versions, a Stop or the load of an older page.
   */
  kind: FailureCause | 'load' | 'action' | 'deleted';
  error: Error;
}

export interface State {
  page: 'away' | 'hidden' | 'visible';
  /** What has answered so far. The chat server announces its heartbeat. */
  server: { heartbeatMs: number | undefined } | undefined;
  /** `lacking` is a screen without the stored chat: a greeting, or a first load that failed. */
  history: 'loading' | 'lacking' | 'shown';
  sync: Sync;
  /** Loads and connections that have failed in a row. */
  failures: number;
  /** The stored chat as of one revision. The screen may be ahead of it. */
  known: Pick<LoadedChat, 'messages' | 'revision' | 'olderCursor'>;
  /** The latest revision whose turn the user has seen. */
  seen: string | undefined;
  /**
   * The turn that is running on the server as far as the hook knows, by the ids that it has had. A page that was rendered
   * on the server knows none until its first load, so a Stop has to wait for that.
   */
  running: { ids: string[]; isStopped?: boolean } | undefined;
  draft: UIMessage | undefined;
  custom: unknown;
  artifacts: Artifact[];
  turn: Turn;
  /** Calls that go before anything else, once the turn has stopped. */
  waitingCalls: WaitingCall[];
  isRetryDue: boolean;
  outbox: Entry[];
  /** The screen from before the latest call, for taking back a redo. A load makes it unneeded, and unsets it. */
  beforeCall: UIMessage[] | undefined;
  problem: Problem | undefined;
  /** Each new value of these two is an order: to put these messages on the screen, and to tell `onError`. */
  drawn: UIMessage[] | undefined;
  report: { error: Error } | undefined;
}

export const NO_TURN: Turn = { kind: 'none' };

export function initialStateOf({
  messages,
  custom,
  artifacts = [],
  olderCursor,
  draft,
  revision,
}: Partial<LoadedChat>): State {
  const isGreeting = messages?.length && !messages.some(isQuestion);
  const given = isGreeting ? 'lacking' : 'shown';
  return {
    page: 'away',
    server: undefined,
    history: messages ? given : 'loading',
    sync: { kind: 'unsure' },
    failures: 0,
    known: messages && !isGreeting ? { messages, revision, olderCursor } : { messages: [] },
    seen: messages && revision,
    running: draft || isRunningAt(revision) ? { ids: [] } : undefined,
    draft,
    custom,
    artifacts,
    turn: NO_TURN,
    waitingCalls: [],
    isRetryDue: false,
    outbox: [],
    beforeCall: undefined,
    problem: undefined,
    drawn: undefined,
    report: undefined,
  };
}

export function isBusy({ turn }: State): boolean {
  return turn.kind !== 'none' && turn.kind !== 'answers-due' && turn.kind !== 'just-stopped';
}

/** The chat may have changed, so it is loaded as soon as no turn is in the way. */
export function doubted(state: State): State {
  return { ...state, sync: state.sync.kind === 'loading' ? { kind: 'loading', isOutdated: true } : { kind: 'unsure' } };
}

/** A problem that goes on is told to `onError` only once. */
export function withProblem(state: State, problem: Problem): State {
  const { kind, error } = problem;
  if (kind === 'behind') {
    return { ...state, problem };
  }
  const before = state.problem;
  const isSame = kind === before?.kind && toChatError(error).status === toChatError(before.error).status;
  return isSame && kind !== 'turn' && kind !== 'action' ? state : { ...state, problem, report: problem };
}
