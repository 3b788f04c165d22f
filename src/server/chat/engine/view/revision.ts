import { NO_CHAT, RUNNING } from '../../../../formats/revision';
import type { Head, Header } from '../../store/turn-store';
import type { Chat } from '../chat';
import { isRunning, nameIncarnation, turnOf } from '../endings';

/** A client that is more turns behind than this loads the chat anew. */
const MAX_TURNS_BEHIND = 30;

export function revisionOf(head: Header | undefined): string {
  if (!head) {
    return NO_CHAT;
  }
  const phase = isRunning(head) ? RUNNING + turnOf(head)?.token?.slice(0, 8) : (head.status ?? 'completed');
  return `${phase}.${nameIncarnation(head)}`;
}

/** How many messages at the start have stayed the same since a revision, or `undefined` if the heads do not tell. */
export async function keptSince(chat: Chat, latest: Head, since: string): Promise<number | undefined> {
  let kept = latest.length;
  let head: Head | undefined = latest;
  for (let count = 0; head && count < MAX_TURNS_BEHIND; count++) {
    if (!isRunning(head) && revisionOf(head) === since) {
      return kept;
    }
    const keptByTurn = turnOf(head)?.kept;
    if (keptByTurn === undefined) {
      return undefined;
    }
    kept = Math.min(kept, keptByTurn);
    // The client saw this turn while it ran.
    if (since.endsWith(`.${nameIncarnation(head)}`)) {
      return kept;
    }
    head = await chat.readHead(head.parentId);
  }
  return undefined;
}
