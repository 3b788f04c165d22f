import { within } from '../../../util/waiting';
import { TOOL_GRACE_MS } from '../run/agent-run';
import type { StoredChat } from '../store/stored-chat';
import { isRunning, turnOf, withTurn } from '../store/stored-turn';

const PATIENCE_MS = TOOL_GRACE_MS + 2000;

/**
 * Stops the named turn, or without a name whichever is running, and waits a while for it to be stored.
 * Gives false if this instance and the store know of no such turn yet.
 */
export async function stopTurn(chat: StoredChat, requestId: string | undefined): Promise<boolean> {
  const local = requestId === undefined ? undefined : chat.services.turns.find(chat, requestId);
  if (local) {
    local.stop();
    await within(PATIENCE_MS, local.feed.ended);
    return true;
  }
  const latest = await chat.latest();
  const named = requestId === undefined ? latest : await chat.findTurn(requestId, latest);
  if (named && isRunning(named)) {
    await chat.update(named, (current) => withTurn(current, { isStopRequested: true }));
    await chat.untilClosed(named, AbortSignal.timeout(PATIENCE_MS));
  }
  return turnOf(named) !== undefined;
}
