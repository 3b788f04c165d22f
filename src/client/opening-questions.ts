// A request names the last answer on the screen, so the chat server can tell that a chat has been deleted since. Before
// the first answer there is none to name, and a deleted question would look like one that never arrived.
import type { UIMessage } from 'ai';
import { isQuestion } from '../history/ui-messages';

/** Server code may load chats for as long as it runs. */
const MAX_CHATS = 500;

/** By session, the ids of the first turn's questions that this page has seen stored. The latest chat comes last. */
const storedIds = new Map<string, string[]>();

export function noteOpeningQuestions(sessionId: string, messages: UIMessage[]): void {
  const start = messages.findIndex(isQuestion);
  if (start < 0) {
    return;
  }
  const end = messages.findIndex(({ role }, index) => index > start && role !== 'user');
  const ids = messages.slice(start, end < 0 ? undefined : end).map(({ id }) => id);
  const known = storedIds.get(sessionId) ?? [];
  storedIds.delete(sessionId);
  storedIds.set(sessionId, [...new Set([...known, ...ids])]);

  const [oldest] = storedIds.keys();
  if (oldest !== undefined && storedIds.size > MAX_CHATS) {
    storedIds.delete(oldest);
  }
}

export function storedOpeningIds(sessionId: string): string[] | undefined {
  return storedIds.get(sessionId);
}
