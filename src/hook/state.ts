// All that the hook knows. Functions that begin with `after` give the state that follows an event, and change nothing.

import type { AbstractChat, UIMessage } from 'ai';
import type { GenkitChatTransportConfig } from '../client/config';
import type { StreamedFile } from '../client/hook-link';
import type { ChatStorage } from '../client/storage';
import type { ChatEntry } from '../formats/chat-wire';
import type { Command, CommandIds } from '../formats/command';
import { isRunningAt } from '../formats/ids';
import type { Entry } from '../formats/outbox';
import type { TurnRecord } from '../formats/turn-record';
import { toChatError } from '../genkit/errors';
import type { Artifact } from '../genkit/protocol';
import type { LoadedChat } from '../history/genkit-ui-message';
import { isQuestion } from '../history/ui-messages';
import type { GenkitChatOptions } from './options';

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

/** One request of the SDK's chat, from its start until the SDK has read its last chunk. */
export interface OpenRequest extends CommandIds {
  kind: 'request';
  /** What it sends, or else the turn that it streams. It has neither if there was nothing to send. */
  command?: Command | undefined;
  join?: TurnRecord;
  wasSent: boolean;
  link: 'unopened' | 'opening' | 'open' | 'reconnecting' | 'closed';
  /** `given-up`: the server could not be told, so the stream is let go, and the Stop waits in the outbox. */
  stop: 'wanted' | 'given-up' | undefined;
  stopTurn?(): Promise<void>;
  /** How the screen will stand once the turn has streamed. `exact` is the known chat and this turn. */
  screen: 'exact' | 'inexact' | 'lagging' | 'behind';
  hasOutput?: boolean;
  files?: StreamedFile[];
  hasChangedAgentState?: boolean;
  /** Set once the server has had its last word. */
  result?: { revision: string | undefined; isAnswered: boolean };
  failure?: { error: Error; isCutOff: boolean };
}

/** What the SDK's chat is doing. */
type Phase =
  | { kind: 'idle' }
  /** The SDK is about to send the answers to all calls. It may still think better of it, so nothing waits for that. */
  | { kind: 'answers-due'; isStopped: boolean }
  /** The SDK is about to ask whether to send by itself. */
  | { kind: 'just-stopped' }
  /** A request is about to begin: for `join`, or else for the entries that are `sending`, once their files are read. */
  | { kind: 'starting'; join?: TurnRecord; isStopped: boolean }
  | OpenRequest
  | { kind: 'switching' };

/** What went wrong last, and so what `retry()` has to do. */
export interface Problem {
  /** After `connection` the turn may still be running. An `action` is a switch of versions, a Stop or an older page. */
  source: 'turn' | 'connection' | 'load' | 'action';
  /** Set for the action that Retry does again. */
  action?: 'load-older';
  error: Error;
  /** The next load may show that nothing is wrong, so the user is not told yet. */
  isHeld?: boolean;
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
  /** True while loads fail in an outage, and have attempts left. */
  isInOutage: boolean;
  /** The stored chat as of one revision. */
  known: Pick<LoadedChat, 'messages' | 'revision' | 'olderCursor'>;
  /** The same with the turns since, and with what `setMessages` has changed. The screen is this, with the outbox on top. */
  confirmed: UIMessage[];
  outbox: Entry[];
  /** The tag of the user that the outbox belongs to. Unset until that is known, and on a server without users. */
  user: string | undefined;
  /** Stored entries that wait for a response to name their user. */
  hidden: Entry[];
  /** The latest revision whose turn the user has seen. */
  seen: string | undefined;
  /** A turn that may be running on the server. A page that was rendered there learns its request with the first load. */
  running: { requestId?: string | undefined; isStopped?: boolean } | undefined;
  draft: UIMessage | undefined;
  custom: unknown;
  artifacts: Artifact[];
  info: ChatEntry | undefined;
  phase: Phase;
  /** How many switches of versions wait for the turn to stop. */
  waitingSwitches: number;
  isRetryDue: boolean;
  problem: Problem | undefined;
  /** Each new value is told to `onError`. */
  report: { error: Error } | undefined;
}

export const IDLE: Phase = { kind: 'idle' };

export function initialState({
  messages,
  custom,
  artifacts = [],
  olderCursor,
  draft,
  revision,
  info,
}: Partial<LoadedChat>): State {
  const confirmed = messages ?? [];
  const given = confirmed.length > 0 && !confirmed.some(isQuestion) ? 'lacking' : 'shown';
  return {
    page: 'away',
    server: undefined,
    history: messages ? given : 'loading',
    sync: { kind: 'unsure' },
    failures: 0,
    isInOutage: false,
    known: { messages: confirmed, ...(messages && { revision, olderCursor }) },
    confirmed,
    outbox: [],
    user: undefined,
    hidden: [],
    seen: messages && revision,
    running: draft || isRunningAt(revision) ? {} : undefined,
    draft,
    custom,
    artifacts,
    info,
    phase: IDLE,
    waitingSwitches: 0,
    isRetryDue: false,
    problem: undefined,
    report: undefined,
  };
}

export function isBusy({ phase }: State): boolean {
  return phase.kind === 'starting' || phase.kind === 'request' || phase.kind === 'switching';
}

export function isLooking({ sync }: State): boolean {
  return sync.kind === 'unsure' || sync.kind === 'loading';
}

export function isOnChatServer({ server, seen }: State): boolean {
  return server ? server.heartbeatMs !== undefined : seen !== undefined;
}

/** The chat may have changed, so it is loaded as soon as no turn is in the way. */
export function doubted(state: State): State {
  return { ...state, sync: state.sync.kind === 'loading' ? { kind: 'loading', isOutdated: true } : { kind: 'unsure' } };
}

/** A load or a connection that goes on failing is told to `onError` only once. */
export function withProblem(state: State, problem: Problem): State {
  const { source, error, isHeld } = problem;
  const before = state.problem;
  const goesOn =
    (source === 'load' || source === 'connection') &&
    source === before?.source &&
    !before.isHeld &&
    toChatError(error).status === toChatError(before.error).status;
  return goesOn ? state : { ...state, problem, report: isHeld ? state.report : problem };
}

/** Only the reply may have been lost. */
export function afterFailedAction(state: State, error: unknown): State {
  return withProblem(doubted(state), { source: 'action', error: toChatError(error) });
}

/** It must not pass for the error of a turn, or take the place of one. Then only `onError` hears of it. */
export function afterFailedOlderPage(state: State, cause: unknown): State {
  const error = toChatError(cause);
  return state.problem || isBusy(state)
    ? { ...state, report: { error } }
    : withProblem(doubted(state), { source: 'action', action: 'load-older', error });
}

/** The chat that an effect works for. Each field is read anew, since the app may replace its transport at any time. */
export interface Context {
  readonly chat: AbstractChat<UIMessage>;
  readonly options: GenkitChatOptions;
  readonly config: GenkitChatTransportConfig;
  readonly storage: ChatStorage;
  readonly state: State;
  /** Tells this page's own announcements from those of other tabs. */
  readonly tabId: string;
  /** `screen` is the SDK's messages at that moment. */
  update(change: (state: State, screen: UIMessage[]) => State): void;
}
