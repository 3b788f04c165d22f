import { NO_CHAT, RUNNING } from '../../formats/ids';
import { deferred, unlessAborted, within } from '../../util/waiting';
import type { Head, Header } from '../store';
import { idOfTurnAfter, isRunning, nameIncarnation, turnOf } from './heads';
import type { Chat } from './stored-chat';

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

/**
 * Gives the chat's revision now, and again after each change, until `signal` aborts. Each one follows a new look at the
 * caller's access. A chat at rest is not read: the next turn's snapshot has an id that can be watched ahead of it.
 */
export async function* watchRevisions(chat: Chat, heartbeatMs: number, signal: AbortSignal): AsyncGenerator<string> {
  for (let told: string | undefined; !signal.aborted; ) {
    const latest = await chat.latest();
    if (revisionOf(latest) !== told) {
      told = revisionOf(latest);
      yield told;
    }
    await untilChanged(chat, latest, heartbeatMs, signal);
  }
}

async function untilChanged(chat: Chat, latest: Head | undefined, heartbeatMs: number, signal: AbortSignal) {
  const changed = deferred();
  const watching = new AbortController();
  chat.watch(idOfTurnAfter(chat.chatId, latest), (next) => next && changed.resolve(), watching.signal);
  if (latest) {
    const onChange = (head: Head | undefined) => revisionOf(head) === revisionOf(latest) || changed.resolve();
    chat.watch(latest.snapshotId, onChange, watching.signal);
  }
  // A turn whose instance dies changes nothing by itself.
  await unlessAborted(isRunning(latest) ? within(heartbeatMs, changed.promise) : changed.promise, signal);
  watching.abort();
}
