// On Genkit's own route, a store that cannot go back to before the first message would leave the model with the old text of an edit, and the new.

import type { UIMessage } from 'ai';
import { fingerprintText } from '../formats/answer-metadata';
import { GenkitChatError } from '../genkit/errors';
import { isQuestion } from '../history/ui-messages';

const MAX_QUESTIONS = 500;
/** No part has this fingerprint. */
const UNKNOWN_CONTENT = [''];

/** By a question's id, what a completed turn holds of it, as far as this page has seen. The snapshot route is optional. */
const heldContents = new Map<string, string[]>();

export function noteAsUnstored(questions: UIMessage[]): void {
  for (const { id } of questions) {
    note(id, heldContents.get(id) ?? []);
  }
}

export function noteAsStored(questions: UIMessage[]): void {
  for (const question of questions) {
    note(question.id, listContent(question));
  }
}

function note(id: string, content: string[]): void {
  heldContents.delete(id);
  heldContents.set(id, content);
  const [oldest] = heldContents.keys();
  if (oldest !== undefined && heldContents.size > MAX_QUESTIONS) {
    heldContents.delete(oldest);
  }
}

/** The error for questions that would be appended to an earlier text of theirs. `stored` is the chat, if it could be read. */
export function findStuckEdit(
  questions: UIMessage[],
  stored: UIMessage[] | undefined,
  { isEdit }: { isEdit: boolean },
): GenkitChatError | undefined {
  for (const question of questions) {
    const { id } = question;
    const unread = heldContents.get(id) ?? (isEdit && question === questions.at(-1) ? UNKNOWN_CONTENT : []);
    const held = stored
      ? stored.filter((message) => message.id === id && isQuestion(message)).flatMap(listContent)
      : unread;
    const content = listContent(question);
    if (held.some((each) => !content.includes(each))) {
      // So that no later request takes the edit along.
      note(id, held);
      return new GenkitChatError(
        'FAILED_PRECONDITION',
        "This message cannot be edited, since the agent's store cannot go back to before it. Start a new chat. To allow such edits, wrap the store in rewindable(), or set branching: false to append them.",
      );
    }
  }
  return undefined;
}

function listContent({ parts }: UIMessage): string[] {
  return parts.flatMap((part) => {
    const content = (part.type === 'text' && part.text.trim()) || (part.type === 'file' && part.url);
    return content ? fingerprintText(content) : [];
  });
}
