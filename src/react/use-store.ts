import { useCallback, useReducer, useSyncExternalStore } from 'react';

type Subscribe = (listener: () => void) => () => void;

/**
 * As `useSyncExternalStore`, which renders at once for each change. That restarts a transition that React is rendering,
 * so a stream would hold up a navigation. A change that is not urgent renders as ordinary state does, and waits its turn.
 */
export function useStore<Value>(
  subscribe: Subscribe,
  read: () => Value,
  isUrgent: (before: Value, after: Value) => boolean,
): Value {
  const [, renderSoon] = useReducer((count: number) => count + 1, 0);
  const listen = useCallback(
    (renderNow: () => void) => {
      let value = read();
      return subscribe(() => {
        const before = value;
        value = read();
        (isUrgent(before, value) ? renderNow : renderSoon)();
      });
    },
    [subscribe],
  );
  return useSyncExternalStore(listen, read, read);
}
