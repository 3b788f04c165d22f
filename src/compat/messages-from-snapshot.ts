import type { UIMessage } from 'ai';
import { readSnapshot } from '../genkit/get-snapshot';
import type { Message, Snapshot } from '../genkit/protocol';
import { restore } from '../history/restore';
import type { NeedsApproval } from '../translate/needs-approval';
import { listMessages } from './to-ui';

/**
 * Messages for `useChat`, from what Genkit has stored. A snapshot gives the chat as it was on the screen, with one
 * assistant message for each turn. An array of Genkit messages is mapped one to one. Damaged messages and parts are
 * left out.
 *
 * @param options.needsApproval The same as on the transport, so that approval requests come back as such.
 * @example
 * const messages = messagesFromSnapshot(await agent.getSnapshotData({ sessionId: chatId }));
 */
export function messagesFromSnapshot<UI_MESSAGE extends UIMessage = UIMessage>(
  snapshot: Snapshot | Message[] | null | undefined,
  options: { needsApproval?: NeedsApproval } = {},
): UI_MESSAGE[] {
  const messages = Array.isArray(snapshot)
    ? listMessages(readSnapshot({ state: { messages: snapshot } }).state?.messages ?? [])
    : restore(readSnapshot(snapshot), options.needsApproval);
  // As with `useChat<UI_MESSAGE>`, the caller vouches for the types of its agent's tools.
  return messages as UI_MESSAGE[];
}
