import { channelOf } from '../../client/storage';
import type { State } from '../state/state';
import type { Context } from './context';

/** React Native has no document. */
const documentIfAny = () => (typeof document === 'undefined' ? undefined : document);

export function visibility(): State['page'] {
  return documentIfAny()?.visibilityState === 'hidden' ? 'hidden' : 'visible';
}

/** Tells the chat when it may be out of date, until the function that it gives is called. */
export function watchPage({ chat, dispatch, tabId }: Context): () => void {
  const channel = channelOf(chat.id);
  const page = documentIfAny();
  const doubt = () => dispatch({ type: 'may-have-changed' });
  const onMessage = (event: Event) => Reflect.get(event, 'data') === tabId || doubt();
  function onVisibilityChange(): void {
    dispatch({ type: 'page-changed', page: visibility() });
    if (visibility() === 'visible') {
      doubt();
    }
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
