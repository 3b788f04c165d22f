import { deferred, unlessAborted, within } from '../../../../util/waiting';
import type { Head } from '../../store/turn-store';
import type { Chat } from '../chat';
import { isRunning } from '../endings';
import { idOfTurnAfter } from '../succession';
import { revisionOf } from './revision';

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
