// What the hook does beside a request of the SDK: loading, watching, stopping, and talking to other tabs.

import { createParser } from 'eventsource-parser';
import { requestStop } from '../client/chat-actions';
import { findServerKind } from '../client/command';
import { sessionIdOf } from '../client/config';
import { type Found, HOOK, type LoadLink } from '../client/hook-link';
import { channelOf, tellOtherTabs } from '../client/storage';
import { InfoSchema } from '../formats/chat-wire';
import { toRetryOptions } from '../genkit/agent-stream';
import { delayBefore } from '../genkit/connection';
import { type GenkitChatError, httpError, toChatError } from '../genkit/errors';
import { createPost, routeUnder } from '../genkit/post';
import { isWithoutStore } from '../genkit/quirks';
import { readErrorText } from '../genkit/read-body';
import { parseJson } from '../util/json';
import { read } from '../util/schema';
import { ignore, sleep, whenAborted } from '../util/waiting';
import { fetchWithDeadline } from './deadline';
import { requestsNoted, without } from './outbox';
import {
  afterFailedAction,
  afterFailedOlderPage,
  type Context,
  doubted,
  IDLE,
  isBusy,
  isLooking,
  type State,
} from './state';
import { findUntoldSteer, tellOfSteering } from './steering';
import { isExpired } from './stored-outbox';
import { afterDeleted, afterFailedLoad, afterLoad, afterOlderPage, isFinal, type Load, listOpenRequests } from './sync';

/** Longer than a tool has to finish after Stop. */
const STOP_PATIENCE_MS = 8000;
/** How long a request that was not there at one look gets before the next. */
const LOOK_AGAIN_MS = 1000;

/** Work that goes on for as long as the state asks for it, and is aborted once it does not. */
export type Activity = 'load' | 'wait' | 'watch' | 'stop' | 'deliver-stops' | 'steer' | 'let-go';

export function listActivities(state: State, { isLive }: { isLive: boolean }): Activity[] {
  const { page, sync, phase, outbox } = state;
  const request = phase.kind === 'request' ? phase : undefined;
  const isFree = page !== 'away' && !isBusy(state) && state.waitingSwitches === 0;
  // A page that is left still sees its turn onto the server.
  const isOnItsWay = !request?.join && (request?.link === 'unopened' || request?.link === 'opening');
  const isLeft = page === 'away' && !isOnItsWay && request?.stop !== 'wanted';
  const wanted: Record<Activity, boolean> = {
    load: isFree && isLooking(state),
    wait: isFree && sync.kind === 'waiting',
    watch: isLive && page === 'visible' && state.server?.heartbeatMs !== undefined && sync.kind !== 'shut-out',
    stop: request?.stop === 'wanted' && request.link !== 'unopened',
    'deliver-stops': requestsNoted(outbox, 'stop').some((id) => id !== request?.requestId || request.stop !== 'wanted'),
    steer: page !== 'away' && findUntoldSteer(state) !== undefined,
    'let-go': request !== undefined && (isLeft || request.stop === 'given-up'),
  };
  return (Object.keys(wanted) as Activity[]).filter((name) => wanted[name]);
}

/** Each runs until it is done or its signal aborts. None rejects. */
export const activities: Record<Activity, (context: Context, signal: AbortSignal) => Promise<void>> = {
  async load(context, signal) {
    context.update((state) => ({ ...state, sync: { kind: 'loading', isOutdated: false } }));
    const loaded = await catchUp(context, signal).catch(toChatError);
    if (signal.aborted || isBusy(context.state) || context.state.sync.kind !== 'loading') {
      return;
    }
    context.update((state, screen) => {
      if (!(loaded instanceof Error)) {
        return afterLoad(state, screen, loaded);
      }
      return loaded.reason === 'deleted'
        ? afterDeleted(state, screen)
        : afterFailedLoad(state, loaded, toRetryOptions(context.config));
    });
  },

  async wait(context, signal) {
    const { sync, failures } = context.state;
    const isTooEarly = sync.kind === 'waiting' && sync.reason === 'too-early';
    await sleep(isTooEarly ? LOOK_AGAIN_MS : backOff(context, failures - 1), signal);
    if (!signal.aborted) {
      context.update(doubted);
    }
  },

  /** The server ends the stream with what it has stored, and that ends this. */
  async stop(context, signal) {
    const { phase } = context.state;
    const stopping = Promise.resolve(phase.kind === 'request' && phase.link !== 'closed' && phase.stopTurn?.());
    await Promise.race([stopping.then(() => whenAborted(signal), ignore), sleep(STOP_PATIENCE_MS, signal)]);
    context.update((state) =>
      state.phase.kind === 'request' && !signal.aborted
        ? { ...state, phase: { ...state.phase, stop: 'given-up' } }
        : state,
    );
  },

  async 'deliver-stops'(context, signal) {
    for (let failures = 0; !signal.aborted; ) {
      const stop = context.state.outbox.find(({ kind }) => kind === 'stop');
      if (!stop) {
        return;
      }
      const error = isExpired(stop)
        ? undefined
        : await deliverStop(context, stop.requestId, signal).then(ignore, toChatError);
      if (error && !isLasting(error)) {
        await untilBackOffOrOnline(backOff(context, failures++), signal);
        continue;
      }
      context.update((state) => {
        const delivered = doubted({ ...state, outbox: without(state.outbox, (entry) => entry === stop) });
        return error ? afterFailedAction(delivered, error) : delivered;
      });
    }
  },

  steer: tellOfSteering,

  'let-go': (context) => context.chat.stop(),

  async watch(context, signal) {
    for (let failures = 0; !signal.aborted; failures++) {
      const onRevision = (revision: string) => {
        failures = 0;
        context.update((state) => (revision === state.seen ? state : doubted(state)));
      };
      const error = await readRevisionEvents(context, onRevision, signal).then(ignore, toChatError);
      if (error && isFinal(error)) {
        // A load tells the user why.
        context.update(doubted);
      }
      if (error && isLasting(error)) {
        return;
      }
      await untilBackOffOrOnline(backOff(context, failures), signal);
    }
  },
};

function toPageOptions(context: Context, link: Omit<LoadLink, 'fetch'> = {}, signal?: AbortSignal) {
  return { limit: context.options.pageSize, [HOOK]: { ...link, fetch: fetchWithDeadline(context, { signal }) } };
}

/** Loads what has changed. */
async function catchUp(context: Context, signal: AbortSignal): Promise<Load> {
  const { chat, config, options, state, storage } = context;
  const nothingToLoad = () => ({ chat: undefined, join: storage.readTurn() });
  if (config.stateManagement === 'client' || findServerKind(state.confirmed) === 'without-store') {
    return nothingToLoad();
  }
  let found: Found = {};
  const link: Omit<LoadLink, 'fetch'> = {
    known: { ...state.known, custom: state.custom, artifacts: state.artifacts },
    requests: listOpenRequests([...state.hidden, ...state.outbox]),
    onLoad: (given) => {
      found = given;
    },
  };
  try {
    const loaded = await options.transport.loadChat(chat.id, toPageOptions(context, link, signal));
    return { revision: loaded.revision, ...found, chat: loaded };
  } catch (cause) {
    const error = toChatError(cause);
    // The snapshot route is optional, for an app that has the messages from elsewhere.
    const isRouteMissing = error.httpStatus === 404 && !error.reason && state.history === 'shown';
    return isRouteMissing || isWithoutStore(error) ? nothingToLoad() : Promise.reject(error);
  }
}

export async function loadOlder(context: Context): Promise<boolean> {
  const before = context.state.known.olderCursor;
  if (before === undefined) {
    return true;
  }
  context.update((state) => (state.problem?.action === 'load-older' ? { ...state, problem: undefined } : state));
  try {
    const page = await context.options.transport.loadChat(context.chat.id, { ...toPageOptions(context), before });
    context.update((state) => afterOlderPage(state, before, page));
    return true;
  } catch (error) {
    context.update((state) => afterFailedOlderPage(state, error));
    return false;
  }
}

export async function switchVersion(context: Context, messageId: string, index: number): Promise<void> {
  const { chat, options } = context;
  context.update((state) => ({
    ...state,
    phase: { kind: 'switching' },
    waitingSwitches: state.waitingSwitches - 1,
    problem: undefined,
  }));
  try {
    const loaded = await options.transport.switchVersion(chat.id, messageId, index, toPageOptions(context));
    context.update((state, screen) =>
      afterLoad({ ...state, phase: IDLE }, screen, { chat: loaded, revision: loaded.revision }),
    );
  } catch (error) {
    context.update((state) => afterFailedAction({ ...state, phase: IDLE }, error));
  }
  tellOtherTabs(chat.id, context.tabId);
}

/** A token may be renewed at any moment. */
function isLasting(error: GenkitChatError): boolean {
  return isFinal(error) && error.httpStatus !== 401;
}

function backOff({ config }: Context, failures: number): number {
  return delayBefore(failures, toRetryOptions(config));
}

async function untilBackOffOrOnline(ms: number, signal: AbortSignal): Promise<void> {
  const window = documentIfAny()?.defaultView;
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

async function readRevisionEvents(context: Context, onRevision: (revision: string) => void, signal: AbortSignal) {
  const { config, chat } = context;
  const post = createPost({ ...config, fetch: fetchWithDeadline(context, { signal }) });
  const response = await post(routeUnder(config.url, 'watch'), { data: { sessionId: sessionIdOf(config, chat.id) } });
  if (!response.ok || !response.body) {
    throw httpError(response, await readErrorText(response), '');
  }
  const events = createParser({
    onEvent: ({ event, data }) =>
      event === 'info'
        ? context.update((state) => ({ ...state, info: read(InfoSchema, parseJson(data)) ?? state.info }))
        : onRevision(String(parseJson(data))),
  });
  const reader = response.body.getReader();
  const decoder = new TextDecoder();
  for (let piece = await reader.read(); piece.value; piece = await reader.read()) {
    events.feed(decoder.decode(piece.value, { stream: true }));
  }
}

/** React Native has no document. */
function documentIfAny(): Document | undefined {
  return typeof document === 'undefined' ? undefined : document;
}

export function readVisibility(): State['page'] {
  return documentIfAny()?.visibilityState === 'hidden' ? 'hidden' : 'visible';
}

/** Tells the chat when it may be out of date, until the function that it gives is called. */
export function watchPage({ chat, update, tabId }: Context): () => void {
  const channel = channelOf(chat.id);
  const page = documentIfAny();
  const doubt = () => update(doubted);
  const onMessage = (event: Event) => Reflect.get(event, 'data') === tabId || doubt();
  function onVisibilityChange(): void {
    update((state) => ({ ...(readVisibility() === 'visible' ? doubted(state) : state), page: readVisibility() }));
  }
  const listeners = [
    [channel, 'message', onMessage],
    [page?.defaultView, 'focus', doubt],
    [page?.defaultView, 'online', doubt],
    [page, 'visibilitychange', onVisibilityChange],
  ] as const;

  for (const [target, event, listener] of listeners) {
    target?.addEventListener(event, listener);
  }
  return () => {
    for (const [target, event, listener] of listeners) {
      target?.removeEventListener(event, listener);
    }
    channel?.close();
  };
}
