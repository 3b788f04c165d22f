import { toChatError } from '../genkit-chat-error';

type Resolvable<T> = T | (() => T | PromiseLike<T>);
type HeaderSet = Record<string, string | undefined> | Headers;

export interface RequestOptions {
  /** Sent with every request. A per-call header of the same name wins. */
  headers?: Resolvable<HeaderSet | undefined>;
  /** Fields sent beside `data` and `init`. They reach your HTTP middleware, not the agent. */
  body?: Resolvable<object | undefined>;
  /** Passed to `fetch`. */
  credentials?: Resolvable<'omit' | 'same-origin' | 'include' | undefined>;
  /** @default the global `fetch`, looked up for each request */
  fetch?: typeof fetch;
}

export type Post = (
  url: string,
  payload: { data: object; init?: object },
  protocolHeaders?: Record<string, string>,
) => Promise<Response>;

export function createPost(
  options: RequestOptions,
  call: { headers?: HeaderSet; body?: object } = {},
  signal?: AbortSignal,
): Post {
  return async (url, { data, init }, protocolHeaders) => {
    const request = {
      method: 'POST',
      headers: mergeHeaders([
        await resolve(options.headers),
        call.headers,
        { 'content-type': 'application/json' },
        protocolHeaders,
      ]),
      body: JSON.stringify({ ...(await resolve(options.body)), ...call.body, data, init }),
      credentials: await resolve(options.credentials),
      signal,
    };
    signal?.throwIfAborted();
    try {
      return await (options.fetch ?? fetch)(url, request);
    } catch (cause) {
      throw toChatError(cause, 'UNAVAILABLE', 'The connection failed: ');
    }
  };
}

function resolve<T>(value: Resolvable<T>): T | PromiseLike<T> {
  // TypeScript cannot rule out that `T` is itself a function; no option is.
  return typeof value === 'function' ? (value as () => T)() : value;
}

function mergeHeaders(sets: (HeaderSet | undefined)[]): Record<string, string> {
  const merged: Record<string, string> = {};
  for (const set of sets) {
    for (const [name, value] of set && Symbol.iterator in set ? set : Object.entries(set ?? {})) {
      if (value !== undefined) merged[name.toLowerCase()] = value;
    }
  }
  return merged;
}
