// What the hook and the transport tell each other beyond the SDK's interface. Registered symbols also fit a second install.

import type { UIMessage } from 'ai';
import type { ChatStatus, ViewRequest } from '../formats/chat-wire';
import type { Command } from '../formats/command';
import type { TurnRecord } from '../formats/turn-record';
import type { GenkitChatError } from '../genkit/errors';
import type { LoadedChat } from '../history/genkit-ui-message';

/** The key under which the hook adds its link to a call's options. */
export const HOOK = Symbol.for('genkit-chat-transport.hook');

/** The key under which the transport gives the hook its options. */
export const CONFIG = Symbol.for('genkit-chat-transport.config');

export interface StreamedFile {
  url: string;
  filename?: string | undefined;
}

/** What the hook needs to know of a turn, and UI chunks cannot say. */
export type TurnEvent =
  | { type: 'began'; stop(): Promise<void> }
  /** The server has accepted a connection, the turn's first or a later one. */
  | { type: 'connected'; isChatServer: boolean }
  | { type: 'reconnecting' }
  /** Genkit's own route has run nothing after all. */
  | { type: 'withdrawn' }
  /** The chat server has the turn. */
  | {
      type: 'stored';
      answerId: string;
      revision?: string | undefined;
      at?: string | undefined;
      isSenderBehind?: boolean | undefined;
    }
  /** The answer has its first part. */
  | { type: 'shown' }
  /** The answer has one more file. The SDK drops its name. */
  | { type: 'file'; file: StreamedFile }
  /** The screen lacks something that the server has. */
  | { type: 'lagging' }
  /** The server has had its last word, which came to this revision if it stored the turn's end. */
  | { type: 'concluded'; revision: string | undefined; status: ChatStatus | undefined; isAnswered: boolean }
  /** With `isCutOff` only the connection has failed, and the turn may still be running. */
  | { type: 'failed'; error: GenkitChatError; isCutOff: boolean }
  | { type: 'ended' };

export interface TurnLink {
  /** Takes the place of the transport's own, to give its requests a deadline. */
  fetch: typeof fetch;
  /** What to send, and the chat that it applies to. */
  command?: Command | undefined;
  messages?: UIMessage[];
  /** The turn to stream, if it was sent earlier. */
  join?: TurnRecord | undefined;
  isChatServer: boolean;
  /** True if a request before this one may have stored its questions. */
  wasSent: boolean;
  /** True if the abort that follows only lets go of the connection, and the turn goes on. */
  readonly isLeaving: boolean;
  /** True once the user has typed a message past the answers that this turn sends. They then never go a second time. */
  readonly isTypedPast: boolean;
  notify(event: TurnEvent): void;
}

export interface LoadLink {
  fetch: typeof fetch;
  /** Only what has changed since is fetched. */
  known?: LoadedChat | undefined;
  requests?: ViewRequest['requests'];
  onLoad?(found: Found): void;
}

/** What a load tells beside the messages. */
export interface Found {
  /** Unset on Genkit's own route. A chat that does not exist has one too. */
  revision?: string | undefined;
  storedRequests?: string[] | undefined;
  latestRequest?: string | undefined;
  isRunning?: boolean;
  /** A turn whose stream the page has yet to read. */
  join?: TurnRecord | undefined;
}

export interface Linked<Link = TurnLink> {
  [HOOK]?: Link;
}

export function withLinkedFetch<Config extends { fetch?: typeof fetch }>(
  config: Config,
  options: Linked<{ fetch: typeof fetch }>,
): Config {
  return { ...config, fetch: options[HOOK]?.fetch ?? config.fetch };
}
