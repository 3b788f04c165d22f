// The entries of the outbox, and what becomes of them.

import type { UIMessage } from 'ai';
import { hasSeenTurnOf } from '../../formats/ids';
import type { Entry, Queued, Unsent } from '../../formats/outbox';
import { GenkitChatError } from '../../genkit/errors';
import { isStoredAs } from './file-swaps';
import { waitsOnSameCalls } from './screen';

export function isUnsent(entry: Entry): entry is Unsent {
  return entry.kind === 'ask' || entry.kind === 'redo' || entry.kind === 'answers';
}

export function unsentIn(outbox: Entry[], ...statuses: Unsent['status'][]): Unsent[] {
  return outbox.filter(isUnsent).filter(({ status }) => statuses.length === 0 || statuses.includes(status));
}

export function queueIn(outbox: Entry[]): Queued[] {
  return outbox.filter((entry) => entry.kind === 'queued');
}

export function idsOf(outbox: Entry[], kind: Entry['kind']): string[] {
  return outbox.flatMap((entry) => (entry.kind === kind ? entry.id : []));
}

/** The same list if nothing is removed. */
export function without(outbox: Entry[], isRemoved: (entry: Entry) => boolean): Entry[] {
  return outbox.some(isRemoved) ? outbox.filter((entry) => !isRemoved(entry)) : outbox;
}

/** `change` gives nothing to remove an entry. */
export function mapUnsent(outbox: Entry[], change: (entry: Unsent) => Unsent | undefined): Entry[] {
  return outbox.flatMap((entry) => (isUnsent(entry) ? (change(entry) ?? []) : entry));
}

export function errorIn(outbox: Entry[]): GenkitChatError | undefined {
  const { error } = unsentIn(outbox).findLast((entry) => entry.error) ?? {};
  return error && new GenkitChatError(error.status, error.message);
}

/** Takes out what the stored chat shows to have arrived. `basis` is how that chat stands, and `turnIds` name its latest turn. */
export function withoutArrived(
  outbox: Entry[],
  stored: UIMessage[],
  basis: string | undefined,
  turnIds: string[],
): Entry[] {
  const byId = new Map(stored.map((message) => [message.id, message]));
  return without(outbox, (entry) => {
    const message = byId.get(entry.id);
    switch (entry.kind) {
      case 'answers':
        return !message || !waitsOnSameCalls(entry.message, message, stored);
      case 'redo': {
        const isLatestTurn = turnIds.some((id) => id === entry.requestId);
        const isStored = message !== undefined && (isLatestTurn || isStoredAs(entry, message));
        return isStored && !hasSeenTurnOf(entry.basis, basis);
      }
      default:
        return message !== undefined;
    }
  });
}
