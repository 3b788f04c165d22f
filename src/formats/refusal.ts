// What a server or a model has refused, so that it does not travel again. See docs/formats.md before a change.

import type { UIMessage } from 'ai';
import * as v from 'valibot';
import { fieldsOf } from '../util/json';
import { read } from '../util/schema';

/** What to leave out of a message: its files, or all of it. */
export const RefusalSchema = v.picklist(['files', 'all']);
export type Refusal = v.InferOutput<typeof RefusalSchema>;

/** The record in `storage`. */
export const RefusalRecordSchema = v.object({
  v: v.literal(1),
  questions: v.array(v.object({ id: v.string(), refused: RefusalSchema })),
});
export type RefusedQuestion = v.InferOutput<typeof RefusalRecordSchema>['questions'][number];

export function markRefused(question: UIMessage, refused: Refusal): UIMessage {
  const metadata = fieldsOf(question.metadata);
  return { ...question, metadata: { ...metadata, genkit: { ...fieldsOf(metadata.genkit), v: 1, refused } } };
}

export function readRefusalMark({ metadata }: UIMessage): Refusal | undefined {
  return read(RefusalSchema, fieldsOf(fieldsOf(metadata).genkit).refused);
}

export function withoutRefusalMark(question: UIMessage): UIMessage {
  if (!readRefusalMark(question)) {
    return question;
  }
  const { genkit: _, ...metadata } = fieldsOf(question.metadata);
  return { ...question, metadata };
}
