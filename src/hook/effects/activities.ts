import { createParser } from 'eventsource-parser';
import { requestStop } from '../../client/chat-actions';
import { sessionIdOf } from '../../client/config';
import { toRetryOptions } from '../../genkit/agent-stream';
import { delayBefore } from '../../genkit/connection';
import { type GenkitChatError, httpError, toChatError } from '../../genkit/errors';
import { createPost, routeUnder } from '../../genkit/post';
import { readErrorText } from '../../genkit/read-body';
import { parseJson } from '../../util/json';
import { ignore, sleep, whenAborted } from '../../util/waiting';
import type { Activity } from '../state/due';
import { isFinal } from '../state/loads';
import type { Context } from './context';
import { fetchWithDeadline } from './deadline';
import { catchUp } from './loading';
import { isExpired } from './stored-outbox';

/** Longer than a tool has to finish after Stop. */
const STOP_PATIENCE_MS = 8000;
/** How long a request that was not there at one look gets before the next. */
const LOOK_AGAIN_MS = 1000;

/** Each runs until it is done or its signal aborts. None rejects. */
export const activities: Record<Activity, (context: Context, signal: AbortSignal) => Promise<void>> = {
  load: catchUp,

  async wait(context, signal) {
    const { sync, failures } = context.state;
    const isTooEarly = sync.kind === 'waiting' && sync.reason === 'too-early';
    await sleep(isTooEarly ? LOOK_AGAIN_MS : backOff(context, failures - 1), signal);
    if (!signal.aborted) {
      context.dispatch({ type: 'may-have-changed' });
    }
  },

  /** The server ends the stream with what it has stored, and that ends this. */
  async stop(context, signal) {
    const { turn } = context.state;
    const isStreaming = turn.kind === 'request' && turn.link !== 'closed';
    const stopping = isStreaming ? context.options.transport.stop(context.chat.id) : Promise.resolve();
    await Promise.race([stopping.then(() => whenAborted(signal), ignore), sleep(STOP_PATIENCE_MS, signal)]);
    if (!signal.aborted) {
      context.dispatch({ type: 'stop-given-up' });
    }
  },

  async 'deliver-stops'(context, signal) {
    for (let failures = 0; !signal.aborted; ) {
      const entry = context.state.outbox.find(({ kind }) => kind === 'stop');
      if (!entry) {
        return;
      }
      const error = isExpired(entry)
        ? undefined
        : await deliverStop(context, entry.id, signal).then(ignore, toChatError);
      if (error && !isLasting(error)) {
        await untilBackOffOrOnline(backOff(context, failures++), signal);
        continue;
      }
      context.dispatch({ type: 'stop-delivered', requestId: entry.id });
      if (error) {
        context.dispatch({ type: 'action-failed', error });
      }
    }
  },

  'let-go': (context) => context.chat.stop(),

  async watch(context, signal) {
    for (let failures = 0; !signal.aborted; failures++) {
      const onRevision = (revision: string) => {
        failures = 0;
        context.dispatch({ type: 'may-have-changed', revision });
      };
      const error = await watchRevisions(context, onRevision, signal).then(ignore, toChatError);
      if (error && isFinal(error)) {
        // A load tells the user why. An earlier server has no such path, and the page then catches up on focus.
        context.dispatch({ type: 'may-have-changed' });
      }
      if (error && isLasting(error)) {
        return;
      }
      await untilBackOffOrOnline(backOff(context, failures), signal);
    }
  },
};

/** A token may be renewed at any moment. */
function isLasting(error: GenkitChatError): boolean {
  return isFinal(error) && error.httpStatus !== 401;
}

function backOff({ config }: Context, failures: number): number {
  return delayBefore(failures, toRetryOptions(config));
}

async function untilBackOffOrOnline(ms: number, signal: AbortSignal): Promise<void> {
  const window = typeof document === 'undefined' ? undefined : document.defaultView;
  const online = new AbortController();
  const wake = () => online.abort();
  window?.addEventListener('online', wake);
  signal.addEventListener('abort', wake);
  await sleep(signal.aborted ? 0 : ms, online.signal);
  window?.removeEventListener('online', wake);
  signal.removeEventListener('abort', wake);
}

async function deliverStop(context: Context, requestId: string, signal: AbortSignal): Promise<void> {
  const { config, chat } = context;
  const post = createPost({ ...config, fetch: fetchWithDeadline(context, { signal, graceMs: STOP_PATIENCE_MS }) });
  await requestStop(config.url, post, { sessionId: sessionIdOf(config, chat.id), requestId });
}

async function watchRevisions(context: Context, onRevision: (revision: string) => void, signal: AbortSignal) {
  const { config, chat } = context;
  const post = createPost({ ...config, fetch: fetchWithDeadline(context, { signal }) });
  // An earlier server would take the request for a turn. It refuses one that is detached.
  const data = { sessionId: sessionIdOf(config, chat.id), detach: true };
  const response = await post(routeUnder(config.url, 'watch'), { data });
  if (!response.ok || !response.body) {
    throw httpError(response, await readErrorText(response), '');
  }
  const events = createParser({ onEvent: ({ data }) => onRevision(String(parseJson(data))) });
  const reader = response.body.getReader();
  const decoder = new TextDecoder();
  for (let read = await reader.read(); read.value; read = await reader.read()) {
    events.feed(decoder.decode(read.value, { stream: true }));
  }
}
