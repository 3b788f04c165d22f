import type { UIMessage } from 'ai';
import type { Message, Snapshot } from '../protocol';
import type { NeedsApproval } from '../translate/types';
import { restore } from './restore';
import { listMessages } from './to-ui';

/**
 * Messages for `useChat`. A whole snapshot gives the chat as it was on the screen, with one assistant
 * message for each turn. An array of Genkit messages is mapped one to one.
 */
export function messagesFromSnapshot<UI_MESSAGE extends UIMessage = UIMessage>(
  snapshot: Snapshot | Message[] | null | undefined,
  options: { needsApproval?: NeedsApproval } = {},
): UI_MESSAGE[] {
  const messages = Array.isArray(snapshot) ? listMessages(snapshot) : restore(snapshot ?? {}, options.needsApproval);
  // As with `useChat<UI_MESSAGE>`, the caller vouches for the types of its agent's tools.
  return messages as UI_MESSAGE[];
}
