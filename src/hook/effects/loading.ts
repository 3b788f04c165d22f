import { findServerKind } from '../../client/plan';
import { type Found, type LoadObserver, OBSERVER } from '../../client/turn-observer';
import { isWithoutStore, toChatError } from '../../genkit/errors';
import type { LoadedChat } from '../../history/genkit-ui-message';
import { isBusy } from '../state/state';
import type { Context } from './context';
import { fetchWithDeadline } from './deadline';

function pageOptionsOf(context: Context, observer: Omit<LoadObserver, 'fetch'>, signal?: AbortSignal) {
  return {
    limit: context.options.pageSize,
    [OBSERVER]: { ...observer, fetch: fetchWithDeadline(context, { signal }) },
  };
}

/** Loads what has changed. */
export async function catchUp(context: Context, signal: AbortSignal): Promise<void> {
  context.dispatch({ type: 'load-began' });
  let found: Found = { revision: undefined, turnIds: [], isRunning: false };
  const onLoad = (given: Found) => {
    found = given;
  };
  const loaded = await load(context, onLoad, signal).catch(toChatError);
  const { state, chat, storage } = context;
  if (signal.aborted || isBusy(state) || state.sync.kind !== 'loading') {
    return;
  }
  const screen = chat.messages;
  if (loaded instanceof Error) {
    context.dispatch({ type: 'load-failed', error: loaded, screen });
    return;
  }
  const canJoin = storage.readTurn()?.streamId !== undefined;
  context.dispatch({
    type: 'loaded',
    ...found,
    revision: loaded?.revision ?? found.revision,
    chat: loaded,
    canJoin,
    screen,
  });
}

/** Gives `undefined` if there is nothing to load from. */
async function load(
  context: Context,
  onLoad: (found: Found) => void,
  signal: AbortSignal,
): Promise<LoadedChat | undefined> {
  const { chat, config, options, state } = context;
  if (config.stateManagement === 'client' || findServerKind(chat.messages) === 'without-store') {
    return undefined;
  }
  const known = { ...state.known, custom: state.custom, artifacts: state.artifacts };
  try {
    return await options.transport.loadChat(chat.id, pageOptionsOf(context, { known, onLoad }, signal));
  } catch (cause) {
    const error = toChatError(cause);
    // The snapshot route is optional, for an app that has the messages from elsewhere.
    const isRouteMissing = error.httpStatus === 404 && state.history === 'shown';
    if (isRouteMissing || isWithoutStore(error)) {
      return undefined;
    }
    throw error;
  }
}

export async function loadOlder(context: Context): Promise<void> {
  const before = context.state.known.olderCursor;
  if (before === undefined) {
    return;
  }
  try {
    const page = await context.options.transport.loadChat(context.chat.id, { ...pageOptionsOf(context, {}), before });
    context.dispatch({ type: 'older-loaded', before, page, screen: context.chat.messages });
  } catch (error) {
    context.dispatch({ type: 'action-failed', error: toChatError(error) });
  }
}

export async function switchVersion(context: Context, messageId: string, index: number): Promise<void> {
  const { chat, options } = context;
  context.dispatch({ type: 'switch-began' });
  try {
    const loaded = await options.transport.switchVersion(chat.id, messageId, index, pageOptionsOf(context, {}));
    const { revision } = loaded;
    context.dispatch({
      type: 'loaded',
      chat: loaded,
      revision,
      turnIds: [],
      isRunning: false,
      canJoin: false,
      screen: chat.messages,
    });
  } catch (error) {
    context.dispatch({ type: 'action-failed', error: toChatError(error) });
  }
  context.dispatch({ type: 'switch-ended' });
}
