import type { SessionStore, StreamManager } from 'genkit/beta';
import type { FileStore } from '../../formats/file-store';
import { GenkitChatError } from '../../genkit/genkit-chat-error';

const DEFAULT_HEARTBEAT_MS = 10_000;
const DEFAULT_MAX_REQUEST_BYTES = 32 << 20;
/** A day. A timer that is set beyond 25 days fires at once. */
const MAX_HEARTBEAT_MS = 86_400_000;

/** Who is signed in. It is the agent's `context.auth`, with any further fields. */
export interface ChatAuth {
  userId: string;
}

/** The options of `createChatServer`. Only `store` is required. */
export interface ChatServerOptions<State = unknown, Auth extends ChatAuth = ChatAuth> {
  /** Any Genkit session store. For several instances its saves must be atomic, as those of `postgresStore` are. */
  store: SessionStore<State> & { streamManager?: StreamManager };
  /**
   * Lets one instance stream a turn that another runs. It is handed plain JSON.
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
   * Mount the handler for GET too. A client may then send only `data:` URLs, and those of the chat's own files.
   * @default none, so files stay in their messages
   */
  files?: FileStore;
  /**
   * Whether a client may send a file by this URL. Some plugins download any URL in a prompt.
   * @default no URL with `files`, and any without
   */
  allowFileUrl?: (url: string, who: { auth: Auth }) => boolean | PromiseLike<boolean>;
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
  const { files } = options;
  if (files && ![files.put, files.get, files.deleteAll].every((method) => typeof method === 'function')) {
    throw new GenkitChatError('INVALID_ARGUMENT', 'The files option needs put, get and deleteAll, as store.files has.');
  }
  return { ...options, streamManager: options.streamManager ?? store.streamManager, heartbeatMs, maxRequestBytes };
}
