// Firestore takes no array in an array, and nothing that nests more than 20 deep. A tool's result may hold either.

import type { SessionSnapshot, SessionStore, SnapshotMutator } from 'genkit/beta';
import { copyAsJson, fieldsOf, isString } from '../util/json';

/** It leaves room for the levels that Firestore's session store adds. */
const MAX_DEPTH = 14;

/**
 * The same sessions. Once the store has refused a snapshot with such a value and has taken it as JSON text, all such
 * values go as text. `state.genkitChatAsText` then lists their places.
 */
export function withTextForNesting(store: SessionStore): SessionStore {
  let needsText = false;

  return {
    getSnapshot: async (options) => fromText(await store.getSnapshot(options)),

    async saveSnapshot(snapshotId, mutator, options) {
      let given: ReturnType<SnapshotMutator> = null;
      const save = (asText: boolean) =>
        store.saveSnapshot(
          snapshotId,
          (current) => {
            given = mutator(fromText(current));
            return given && asText ? toText(given) : given;
          },
          options,
        );
      const wasText = needsText;
      try {
        return await save(wasText);
      } catch (error) {
        if (wasText || !given || toText(given) === given) {
          throw error;
        }
        const savedId = await save(true);
        needsText = true;
        return savedId;
      }
    },

    ...(store.onSnapshotStateChange && {
      onSnapshotStateChange: (snapshotId, listener, options) =>
        store.onSnapshotStateChange?.(snapshotId, (changed) => listener(fromText(changed)), options),
    }),
  };
}

type Path = (string | number)[];

/** The same snapshot if it has no such value. */
function toText<Snapshot extends Partial<SessionSnapshot>>(snapshot: Snapshot): Snapshot {
  const places: string[] = [];
  function flatten(value: unknown, path: Path): unknown {
    if (typeof value !== 'object' || value === null) {
      return value;
    }
    if (path.length >= MAX_DEPTH || (Array.isArray(value) && value.some(Array.isArray))) {
      places.push(JSON.stringify(path));
      return JSON.stringify(value);
    }
    return Array.isArray(value)
      ? value.map((item, index) => flatten(item, [...path, index]))
      : Object.fromEntries(Object.entries(value).map(([key, item]) => [key, flatten(item, [...path, key])]));
  }
  const state = fieldsOf(flatten(snapshot.state, []));
  return places.length > 0 ? { ...snapshot, state: { ...state, genkitChatAsText: places } } : snapshot;
}

function fromText<Snapshot extends SessionSnapshot | undefined>(snapshot: Snapshot): Snapshot {
  const { genkitChatAsText: places, ...stored } = fieldsOf(snapshot?.state);
  if (!Array.isArray(places)) {
    return snapshot;
  }
  const state = copyAsJson(stored);
  for (const place of places) {
    const path: Path = JSON.parse(place);
    const key = path.pop() ?? '';
    const holder = path.reduce<object>((value, step) => Object(Reflect.get(value, step)), state);
    const text = Reflect.get(holder, key);
    if (isString(text)) {
      Reflect.set(holder, key, JSON.parse(text));
    }
  }
  return { ...snapshot, state };
}
