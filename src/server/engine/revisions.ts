import type { ViewRequest } from '../../formats/chat-wire';
import type { Seen } from '../../formats/command';
import { hasSeenTurnOf } from '../../formats/ids';
import { deferred, unlessAborted, within } from '../../util/waiting';
import type { Head } from '../store';
import { idOfTurnAfter, isRevisionOf, isRunning, revisionOf, turnOf } from './heads';
import type { Chat } from './stored-chat';

/** A client that is more turns behind than this loads the chat anew. */
const MAX_TURNS_BEHIND = 30;
/** A question from further back is still known by its own id. */
const MAX_TURNS_SEARCHED = 200;

/** How many messages at the start have stayed the same since a revision, or `undefined` if the heads do not tell. */
export async function keptSince(chat: Chat, latest: Head, since: string): Promise<number | undefined> {
  let kept = latest.length;
  for await (const head of chat.history(latest, MAX_TURNS_BEHIND)) {
    if (!isRunning(head) && revisionOf(head) === since) {
      return kept;
    }
    const keptByTurn = turnOf(head)?.kept;
    if (keptByTurn === undefined) {
      return undefined;
    }
    kept = Math.min(kept, keptByTurn);
    // The client saw this turn while it ran.
    if (isRevisionOf(since, head)) {
      return kept;
    }
  }
  return undefined;
}

/** Those of a client's requests that have had their turn, in any version of the chat. */
export async function findStoredRequests(
  chat: Chat,
  latest: Head | undefined,
  { ids, since }: NonNullable<ViewRequest['requests']>,
): Promise<string[]> {
  const wanted = new Set<string | undefined>(ids);
  for await (const head of chat.history(latest, MAX_TURNS_SEARCHED)) {
    wanted.delete(turnOf(head)?.requestId);
    if (wanted.size === 0 || isRevisionOf(since, head)) {
      break;
    }
  }
  return ids.filter((id) => !wanted.has(id));
}

/** Whether the chat has a turn that the sender has neither seen nor sent. Only the hook says what it has seen. */
export async function hasUnseenTurn(chat: Chat, latest: Head | undefined, seen: Seen): Promise<boolean> {
  for await (const head of chat.history(seen.revision === undefined ? undefined : latest)) {
    if (hasSeenTurnOf(seen.revision, revisionOf(head))) {
      return false;
    }
    if (!seen.ownRequests?.some((id) => id === turnOf(head)?.requestId)) {
      return true;
    }
  }
  return false;
}

/**
 * Gives the chat's latest head now, and again with each new revision, until `signal` aborts. Each one follows a new look at the
 * caller's access. A chat at rest is not read: the next turn's snapshot has an id that can be watched ahead of it.
 */
export async function* watchLatest(
  chat: Chat,
  heartbeatMs: number,
  signal: AbortSignal,
): AsyncGenerator<Head | undefined> {
  for (let told: string | undefined; !signal.aborted; ) {
    const latest = await chat.latest();
    if (revisionOf(latest) !== told) {
      told = revisionOf(latest);
      yield latest;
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
