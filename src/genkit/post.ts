import { GenkitChatError, messageOf } from './errors';

export const STREAM_ID_HEADER = 'x-genkit-stream-id';
/** On every answer of the chat server: the milliseconds between its heartbeats. */
export const HEARTBEAT_HEADER = 'x-genkit-chat-heartbeat';
/** On the chat server's answers to a signed-in user: a tag that tells them from other users. */
export const USER_HEADER = 'x-genkit-chat-user';

/** A value, or a sync or async function that gives it anew for each request. */
type Resolvable<T> = T | (() => T | PromiseLike<T>);
type HeaderSet = Record<string, string | undefined> | Headers;

export interface RequestOptions {
  /**
   * Headers for every request, or a function that gives them. A per-call header of the same name wins.
   * @default none
   */
  headers?: Resolvable<HeaderSet | undefined>;
  /**
   * Fields to send beside `data` and `init`, or a function that gives them. On the chat server they are the agent's
   * `context.body`. On Genkit's own route only your HTTP middleware sees them.
   * @default none
   */
  body?: Resolvable<object | undefined>;
  /**
   * Whether `fetch` sends cookies, or a function that says so.
   * @default that of `fetch`, `'same-origin'`
   */
  credentials?: Resolvable<'omit' | 'same-origin' | 'include' | undefined>;
  /**
   * The `fetch` to use. It must be able to stream a response.
   * @default the global `fetch`, looked up for each request
   */
  fetch?: typeof fetch;
}

/** What the app passed to one call, such as `sendMessage`. */
export interface CallOptions {
  headers?: HeaderSet;
  body?: object;
}

interface PostOptions {
  protocolHeaders?: Record<string, string>;
  signal?: AbortSignal;
  /** Called once the options are resolved and the request is about to leave. */
  onSend?(): void;
}

export type Post = (
  url: string,
  payload: { data: object; init?: object; genkitChat?: object },
  options?: PostOptions,
) => Promise<Response>;

export function createPost(config: RequestOptions, call: CallOptions = {}): Post {
  return async (url, { data, init, genkitChat }, { protocolHeaders, signal, onSend } = {}) => {
    const headers = [
      await resolve(config.headers),
      call.headers,
      { 'content-type': 'application/json' },
      protocolHeaders,
    ];
    const request = {
      method: 'POST',
      headers: mergeHeaders(headers),
      body: JSON.stringify({ ...(await resolve(config.body)), ...call.body, data, init, genkitChat }),
      credentials: await resolve(config.credentials),
      signal,
    };
    if (signal?.aborted) {
      throw new GenkitChatError('CANCELLED', 'The request was not sent.');
    }
    onSend?.();
    return send(config, url, request);
  };
}

export async function get(config: RequestOptions, url: string): Promise<Response> {
  const headers = mergeHeaders([await resolve(config.headers)]);
  return send(config, url, { headers, credentials: await resolve(config.credentials) });
}

async function send(config: RequestOptions, url: string, request: RequestInit): Promise<Response> {
  try {
    return await (config.fetch ?? fetch)(url, request);
  } catch (cause) {
    throw new GenkitChatError('UNAVAILABLE', `The connection failed: ${messageOf(cause)}`, { cause });
  }
}

/** The route `<url>/<name>`, with the query of `url`. */
export function routeUnder(url: string, name: string): string {
  return url.replace(/\/?(?=[?#]|$)/, `/${name}`);
}

function resolve<T>(value: Resolvable<T>): T | PromiseLike<T> {
  // TypeScript cannot rule out that `T` is itself a function; no option is.
  return typeof value === 'function' ? (value as () => T)() : value;
}

function mergeHeaders(sets: (HeaderSet | undefined)[]): Record<string, string> {
  const merged: Record<string, string> = {};
  for (const set of sets) {
    const entries = set && Symbol.iterator in set ? set : Object.entries(set ?? {});
    for (const [name, value] of entries) {
      if (value !== undefined) {
        merged[name.toLowerCase()] = value;
      }
    }
  }
  return merged;
}

export function readHeartbeat({ headers }: Response): number | undefined {
  return Number(headers.get(HEARTBEAT_HEADER)) || undefined;
}

export function readUser({ headers }: Response): string | undefined {
  return headers.get(USER_HEADER) ?? undefined;
}
