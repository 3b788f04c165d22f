/** Tells a chat when it may be out of date, and lets it tell the browser's other tabs the same. */
export interface PageEvents {
  tellOtherTabs(): void;
  stop(): void;
}

export function watchPage(chatId: string, onOutOfDate: () => void): PageEvents {
  // React Native has none of these three.
  const channel = typeof BroadcastChannel === 'undefined' ? undefined : new BroadcastChannel(`genkit-chat:${chatId}`);
  const page = typeof document === 'undefined' ? undefined : document;
  const window = page?.defaultView;
  const onVisibilityChange = () => page?.visibilityState === 'visible' && onOutOfDate();
  const listeners = [
    [channel, 'message', onOutOfDate],
    [window, 'focus', onOutOfDate],
    [window, 'online', onOutOfDate],
    [page, 'visibilitychange', onVisibilityChange],
  ] as const;
  for (const [target, event, listener] of listeners) {
    target?.addEventListener(event, listener);
  }

  return {
    tellOtherTabs: () => channel?.postMessage('changed'),
    stop() {
      for (const [target, event, listener] of listeners) {
        target?.removeEventListener(event, listener);
      }
      channel?.close();
    },
  };
}
