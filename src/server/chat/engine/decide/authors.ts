import type { UIMessage } from 'ai';
import { fieldsOf, isEqualJson, isString } from '../../../../util/json';

export function withAuthor(question: UIMessage, author: string): UIMessage {
  const metadata = fieldsOf(question.metadata);
  return { ...question, metadata: { ...metadata, genkit: { ...fieldsOf(metadata.genkit), author } } };
}

/** A question stays its author's when someone else regenerates the answer. An edit is the editor's. */
export function withAuthorKept(question: UIMessage, stored: UIMessage | undefined): UIMessage {
  const { author } = fieldsOf(fieldsOf(stored?.metadata).genkit);
  return isString(author) && isEqualJson(question.parts, stored?.parts) ? withAuthor(question, author) : question;
}
