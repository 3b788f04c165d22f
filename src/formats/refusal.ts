// What a server or a model has refused, so that it does not travel again. See docs/formats.md before a change.

import * as v from 'valibot';

/** What to leave out of a message: its files, or all of it. */
export const RefusalSchema = v.picklist(['files', 'all']);
export type Refusal = v.InferOutput<typeof RefusalSchema>;

/** The record in `storage`. */
export const RefusalRecordSchema = v.object({
  v: v.literal(1),
  questions: v.array(v.object({ id: v.string(), refused: RefusalSchema })),
});
export type RefusedQuestion = v.InferOutput<typeof RefusalRecordSchema>['questions'][number];
