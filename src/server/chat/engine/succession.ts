// How one snapshot of a chat follows from the one before.
import { createHash } from 'node:crypto';
import type { Message } from '../../../genkit/protocol';
import type { Head } from '../store/turn-store';

/** How many messages two lists begin with. No stored message is changed in place, so the same object means the same. */
export function sharedLength(before: Message[], after: Message[]): number {
  const firstChanged = after.findIndex((message, index) => message !== before[index]);
  return firstChanged < 0 ? after.length : firstChanged;
}

/** Every instance derives the same id for the turn after a snapshot, so whoever creates it holds the chat's lock. */
export function idOfTurnAfter(chatId: string, latest: Head | undefined): string {
  const hash = createHash('sha256')
    .update(JSON.stringify([chatId, latest?.snapshotId]))
    .digest('hex');
  // Shaped as the UUIDs that Genkit gives a store.
  return hash.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, '$1-$2-4$3-8$4-$5');
}
