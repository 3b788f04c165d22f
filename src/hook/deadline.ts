import { Connection } from '../genkit/connection';
import { connectionLost } from '../genkit/errors';
import { readHeartbeat, readUser } from '../genkit/post';
import { ignore, onAbort } from '../util/waiting';
import type { Context } from './state';
import { openOutbox } from './stored-outbox';
import { afterUserNamed } from './sync';

const MISSED_HEARTBEATS = 3;
const DEFAULT_SILENCE_MS = 30_000;
/** `fetch` does not tell how an upload is going, so it gets the time that it would take at 64 kbit/s. */
const UPLOAD_LENGTH_PER_MS = 8;

interface Limits {
  signal?: AbortSignal;
  /** Time that the server may take beyond its heartbeats. */
  graceMs?: number;
  /** The transport watches a turn's body itself. Genkit's own route is silent until the first chunk. */
  isTurn?: boolean;
}

/** The app's `fetch`, whose requests fail once they have been silent for too long. It also learns the server's heartbeat, and its user. */
export function fetchWithDeadline(context: Context, { signal, graceMs = 0, isTurn }: Limits): typeof fetch {
  const silenceMs = () =>
    graceMs + (MISSED_HEARTBEATS * (context.state.server?.heartbeatMs ?? 0) || DEFAULT_SILENCE_MS);

  return async (url, init) => {
    const outer = init?.signal ?? signal ?? new AbortController().signal;
    const connection = new Connection(outer);
    if (!isTurn || context.state.server?.heartbeatMs) {
      connection.allowSilence(silenceMs() + String(init?.body).length / UPLOAD_LENGTH_PER_MS);
    }
    try {
      const send = context.config.fetch ?? fetch;
      const response = await connection.open(send(url, { ...init, signal: connection.signal }));
      const heartbeatMs = readHeartbeat(response);
      // An error page may be a proxy's.
      if (heartbeatMs || response.ok) {
        context.update((state) =>
          state.server && state.server.heartbeatMs === heartbeatMs ? state : { ...state, server: { heartbeatMs } },
        );
      }
      noteUser(context, readUser(response));
      if (isTurn || !response.body) {
        connection.allowAnySilence();
        return response;
      }
      connection.allowSilence(silenceMs());
      return new Response(watched(response.body, connection), response);
    } catch (error) {
      connection.release();
      noteUser(context, undefined);
      throw error;
    }
  };
}

/** What a page writes before any response belongs to whoever it last knew, or else to the first that it meets. */
function noteUser({ storage, update }: Context, user: string | undefined): void {
  storage.noteUser(user);
  update((state) => {
    if (user) {
      return afterUserNamed(state, user, () => openOutbox(storage));
    }
    return state.user || !storage.lastUser ? state : { ...state, user: storage.lastUser };
  });
}

function watched(body: ReadableStream<Uint8Array>, connection: Connection): ReadableStream<Uint8Array> {
  const reader = body.getReader();
  function hangUp(): void {
    connection.release();
    reader.cancel().catch(ignore);
  }
  // An injected `fetch` may not watch the signal.
  onAbort(connection.signal, hangUp);

  return new ReadableStream({
    async pull(controller) {
      const { value } = await reader.read().catch((error: unknown) => {
        hangUp();
        throw error;
      });
      if (connection.signal.aborted) {
        throw connectionLost();
      }
      connection.noteLife();
      if (value) {
        controller.enqueue(value);
      } else {
        connection.release();
        controller.close();
      }
    },
    cancel: hangUp,
  });
}
