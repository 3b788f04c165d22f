// A call that goes back in the chat waits until the running turn has stopped.

import type { UIMessage } from 'ai';
import type { Entry } from '../../formats/outbox';
import { swapMarkOf } from './file-swaps';
import { isUnsent, without } from './outbox';
import { isBusy, type State, type WaitingCall } from './state';

/** An edit takes the place of an earlier one of its question, and is in the outbox so that a reload does not lose it. */
export function afterCallWaits(before: State, call: WaitingCall, screen: UIMessage[], now: number): State {
  const { edit } = call;
  const replaced = edit && before.waitingCalls.find((each) => each.edit?.id === edit.id);
  const state = replaced ? withoutCall(before, replaced) : before;
  const waitingCalls = [...state.waitingCalls, call];
  const index = screen.findIndex(({ id }) => id === edit?.id);
  if (!edit || index < 0 || !isBusy(state)) {
    return { ...state, waitingCalls };
  }

  const laterIds = new Set(screen.slice(index + 1).map(({ id }) => id));
  const earlier = without(state.outbox, (entry) => isUnsent(entry) && laterIds.has(entry.id));
  const entry: Entry = { kind: 'redo', id: edit.id, at: now, message: edit, status: 'waiting', basis: state.seen };
  const mark = swapMarkOf(edit, state, screen);
  return { ...state, waitingCalls, outbox: [...earlier, { ...entry, ...mark }] };
}

export function withoutCall(state: State, call: WaitingCall): State {
  return {
    ...state,
    waitingCalls: state.waitingCalls.filter((each) => each !== call),
    outbox: without(state.outbox, (entry) => isUnsent(entry) && entry.message === call.edit),
  };
}
