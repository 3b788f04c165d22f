import type { UIMessage } from 'ai';
import type { SessionStore, StreamManager } from 'genkit/beta';
import type { Usage } from '../formats/answer-metadata';
import type { ChatMetadata } from '../formats/chat-list';
import type { AccessLevel } from '../formats/chat-wire';
import type { FileStore } from '../formats/files';
import { GenkitChatError } from '../genkit/errors';
import { isString } from '../util/json';
import { type Limits, withDefaultLimits } from './limits';
import type { FileInfo } from './model-files';
import { DEFAULT_HEARTBEAT_MS } from './store';

export const DEFAULT_DRAIN_MS = 8000;
const DEFAULT_MAX_ATTEMPTS = 3;
const DEFAULT_MAX_REQUEST_BYTES = 32 << 20;
/** A day. A timer that is set beyond 25 days fires at once. */
const MAX_HEARTBEAT_MS = 86_400_000;

type Awaitable<T> = T | PromiseLike<T>;

/** How turns go on after their instance has died. */
export interface RecoveryOptions<Auth extends ChatAuth = ChatAuth> {
  /**
   * What the turn's tools get as `context.auth`, since only the sender's id is stored. `null` gives the turn up.
   * @default `{ userId }`
   */
  authOf?: (userId: string) => Auth | null | undefined | PromiseLike<Auth | null | undefined>;
  /**
   * How many takeovers in a row may finish no step, before the turn fails.
   * @default 3
   */
  maxAttempts?: number;
}

/** The options of `createChatServer`. Only `store` is required. */
export interface ChatServerOptions<State = unknown, Auth extends ChatAuth = ChatAuth> {
  /** Any Genkit session store. For several instances its saves must be atomic, as those of `postgresStore` are. */
  store: SessionStore<State> & { streamManager?: StreamManager };
  /**
   * Lets one instance stream a turn that another runs. It is handed each chunk as JSON text.
   * @default `store.streamManager`, or else this instance's memory
   */
  streamManager?: StreamManager;
  /**
   * Tells who sent a request, or gives `null` to refuse it with 401. A chat then belongs to the user who began it.
   * @default none, so whoever knows a chat's id can use it
   */
  authenticate?: (request: Request) => Auth | null | undefined | PromiseLike<Auth | null | undefined>;
  /**
   * Gets every real error. A string that it returns is what the user sees. Otherwise they see the status and a plain
   * sentence, or the text of a `UserFacingError`.
   * @default `console.error`
   */
  onError?: (error: unknown) => unknown;
  /**
   * Gets each turn's promise, for hosts that freeze a function once its client has left. In Next.js, pass `after`.
   * @default none
   */
  waitUntil?: (turn: Promise<void>) => unknown;
  /**
   * How often a running turn shows that it lives, in milliseconds. After three missed heartbeats it counts as dead.
   * @default 10,000
   */
  heartbeatMs?: number;
  /**
   * The largest request, in bytes. A larger one gets 413 without being read to its end.
   * @default 33,554,432 (32 MiB)
   */
  maxRequestBytes?: number;
  /**
   * Keeps each file once, and leaves a reference in its message. Pass `store.files` of `postgresStore`, or your own.
   * Mount the handler for GET too.
   * @default none, so files stay in their messages
   */
  files?: FileStore;
  /**
   * Whether a message may hold a file by this URL. Some plugins download any URL in a prompt.
   * @default none but `data:` URLs and those of the chat's own files
   */
  allowFileUrl?: (url: string, who: { auth: Auth }) => boolean | PromiseLike<boolean>;
  /**
   * Whether the model gets a file. If not, it gets a note with the name, type and size, and a tool can read the file
   * through `chats.currentCall().files()`. It is asked in every turn, and should always give the same for one file.
   * @default true
   */
  modelReads?: (file: FileInfo) => Awaitable<boolean>;
  /**
   * Lets a turn whose instance has died go on by itself, on another instance and in the same answer.
   * @default false, so such a turn fails
   */
  recovery?: boolean | RecoveryOptions<Auth>;
  /**
   * What a user other than the owner may do with a chat, also with one that has no owner. It needs `authenticate`.
   * @default nothing
   */
  access?: (asking: { auth: Auth; chat: ChatInfo }) => Awaitable<AccessLevel | null | undefined>;
  /**
   * The tools whose calls wait for the user's approval before they start: their names, or a function that decides for
   * each call. If that throws, the call waits.
   * @default none
   */
  needsApproval?: readonly string[] | ((call: CallToApprove<Auth>) => Awaitable<boolean>);
  /**
   * What one chat and one user may take of an instance.
   * @default 4 MiB a message, 16 MiB of history, 32 MiB of files, 25 turns and 100 watches
   */
  limits?: Partial<Limits>;
  /**
   * Runs before a turn is stored. If it throws, nothing is, and a `UserFacingError` reaches the user with its status.
   * The `metadata` that it may return is merged into the chat's. The turn can still lose a race, so charge at its end.
   */
  onTurnStart?: (turn: TurnStart<Auth>) => Awaitable<{ metadata?: ChatMetadata } | undefined> | Awaitable<void>;
  /** Runs once a turn is closed, at most once. Its error goes to `onError`. */
  onTurnEnd?: (turn: TurnEnd<Auth>) => unknown;
}

/** Throws on an option that cannot work. */
export function withDefaults<State, Auth extends ChatAuth>(options: ChatServerOptions<State, Auth>) {
  const { store, heartbeatMs = DEFAULT_HEARTBEAT_MS, maxRequestBytes = DEFAULT_MAX_REQUEST_BYTES } = options ?? {};
  if (typeof store?.saveSnapshot !== 'function') {
    throw new GenkitChatError('INVALID_ARGUMENT', 'Set the store option to a Genkit session store.');
  }
  if (!(heartbeatMs > 0 && heartbeatMs <= MAX_HEARTBEAT_MS)) {
    throw new GenkitChatError('INVALID_ARGUMENT', 'The heartbeatMs option must be a positive number, a day at most.');
  }
  if (!(maxRequestBytes > 0)) {
    throw new GenkitChatError('INVALID_ARGUMENT', 'The maxRequestBytes option must be a positive number.');
  }
  if (options.access && !options.authenticate) {
    throw new GenkitChatError('INVALID_ARGUMENT', 'The access option needs the authenticate option.');
  }
  const { authOf, maxAttempts = DEFAULT_MAX_ATTEMPTS } = typeof options.recovery === 'object' ? options.recovery : {};
  if (!(Number.isInteger(maxAttempts) && maxAttempts >= 0)) {
    throw new GenkitChatError('INVALID_ARGUMENT', 'The recovery.maxAttempts option must be a whole number.');
  }
  const recovery = options.recovery ? { authOf, maxAttempts } : undefined;
  const { files } = options;
  if (files && ![files.put, files.get, files.deleteAll].every((method) => typeof method === 'function')) {
    throw new GenkitChatError('INVALID_ARGUMENT', 'The files option needs put, get and deleteAll, as store.files has.');
  }
  const { needsApproval = [] } = options;
  if (typeof needsApproval !== 'function' && !(Array.isArray(needsApproval) && needsApproval.every(isString))) {
    throw new GenkitChatError(
      'INVALID_ARGUMENT',
      "The needsApproval option must be a list of tools' names, or a function.",
    );
  }
  return {
    ...options,
    limits: withDefaultLimits(options.limits),
    streamManager: options.streamManager ?? store.streamManager,
    heartbeatMs,
    maxRequestBytes,
    recovery,
  };
}

export function checkDrainTime({ timeoutMs = DEFAULT_DRAIN_MS }: { timeoutMs?: number } = {}): number {
  if (!(timeoutMs >= 0)) {
    throw new GenkitChatError('INVALID_ARGUMENT', 'The timeoutMs option must be a number, 0 or more.');
  }
  return timeoutMs;
}

/** Who is signed in. It is the agent's `context.auth`, with any further fields. */
export interface ChatAuth {
  userId: string;
}

/** A chat, as a hook sees it. */
export interface ChatInfo {
  id: string;
  /** The user who began it. Unset on a server without `authenticate`, and for `access` if the chat has none yet. */
  owner: string | undefined;
  /** The name of its agent. */
  agent: string;
  /** Empty on any store but `postgresStore`. */
  metadata: ChatMetadata;
}

/** What a `needsApproval` function gets. */
export interface CallToApprove<Auth extends ChatAuth = ChatAuth> {
  toolName: string;
  /** As the model wrote it. The tool's schema has not checked it yet. */
  input: unknown;
  auth: Auth;
  /** Its `id` is empty in a generation that belongs to no chat. */
  chat: ChatInfo;
}

/** How a turn answers one open call. Any restart is an `approve`. */
export interface CallDecision {
  toolName: string;
  input: unknown;
  kind: 'approve' | 'deny' | 'output' | 'skip';
}

/** What `onTurnStart` gets. */
export interface TurnStart<Auth extends ChatAuth = ChatAuth> {
  chat: ChatInfo;
  auth: Auth;
  /** Every question that the turn would store. Empty if it only answers calls, or goes on. */
  messages: UIMessage[];
  /** The open calls, in order. */
  answers: CallDecision[];
}

/** What `onTurnEnd` gets. */
export interface TurnEnd<Auth extends ChatAuth = ChatAuth> {
  chat: ChatInfo;
  /** The sender's. If the turn's instance died, it is what `recovery.authOf` gives, or else only `{ userId }`. */
  auth: Auth;
  outcome: 'finished' | 'interrupted' | 'stopped' | 'failed';
  /** The tokens of this turn alone. An answer with approvals takes several turns. */
  usage: Usage & { totalTokens: number };
  /** The same tokens, by the name of the model that used them. Those that middleware reports are under `unknown`. */
  usageByModel: Record<string, Usage & { totalTokens: number }>;
  /** Genkit's trace of the turn. Unset if the agent never started. */
  traceId: string | undefined;
  /** From the turn's start to its end, or to the last heartbeat of an instance that died. */
  durationMs: number;
  /** The whole answer so far. It has not passed `clientTransform`. */
  answer: UIMessage;
}
