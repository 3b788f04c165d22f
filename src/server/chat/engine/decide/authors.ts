import type { UIMessage } from 'ai';
import { fieldsOf, isEqualJson } from '../../../../util/json';

export function withAuthor(question: UIMessage, author: unknown): UIMessage {
  const metadata = fieldsOf(question.metadata);
  return { ...question, metadata: { ...metadata, genkit: { ...fieldsOf(metadata.genkit), author } } };
}

/** A question stays its author's, or nobody's, when someone else regenerates the answer. An edit is the editor's. */
export function withAuthorKept(question: UIMessage, stored: UIMessage | undefined): UIMessage {
  const isKept = stored && authorOf(question) !== authorOf(stored) && isEqualJson(question.parts, stored.parts);
  return isKept ? withAuthor(question, authorOf(stored)) : question;
}

function authorOf({ metadata }: UIMessage): unknown {
  return fieldsOf(fieldsOf(metadata).genkit).author;
}
