// `metadata.genkit` of an assistant message. Apps store their messages, so see docs/formats.md before a change.

import type { UIMessage } from 'ai';
import * as v from 'valibot';
import { MessageSchema, PatchSchema } from '../genkit/protocol';
import { fieldsOf } from '../util/json';
import { openObject, read } from '../util/schema';
import { FinishReasonSchema, type Usage, VersionSchema } from './answer-summary';
import { RefusalSchema } from './refusal';

const StateChangeSchema = v.object({
  /** How many messages to take off the end of the history before adding `messages`. */
  drop: v.number(),
  messages: v.array(MessageSchema),
  /** Applies to `{ custom, artifacts }`. */
  patch: PatchSchema,
});

const Ids = v.optional(v.array(v.string()));

// The SDK merges metadata deeply and cannot remove a field, so a later turn overwrites with `[]`, `false` or `null`.
const AnswerMetadataSchema = openObject({
  v: v.optional(v.literal(1)),
  /** False until the agent has ended this answer. */
  finished: v.optional(v.boolean()),
  /** The snapshot that ends with this answer. */
  snapshotId: v.optional(v.string()),
  /** The calls of the step that the agent waits on, in the order of its message. */
  open: Ids,
  /** Restarts that have been posted and not yet settled. */
  restarting: Ids,
  /** Fingerprints of the artifacts that this answer delivered. */
  artifacts: Ids,
  /** For an agent without a store: what this answer changed in its state. */
  change: v.optional(StateChangeSchema),
  /** True if the chat server keeps this answer, however it ends. */
  chatServer: v.optional(v.boolean()),
  /** On the chat server: true if the answer was stopped. */
  stopped: v.optional(v.boolean()),
  /** On the chat server: why the answer failed, as `STATUS: text`. It is `null` once the answer goes on. */
  error: v.optional(v.nullable(v.string())),
  /** On the chat server: how the answer ended, in the SDK's words. A stopped answer has none. After `length` it can go on. */
  finishReason: v.optional(v.nullable(FinishReasonSchema)),
  /** The model refused the message's `files` or `all` of it (of an answer, its tools' results), and no longer gets that. */
  refused: v.optional(RefusalSchema),
  /** True if the older turns were summarised for this answer. */
  compacted: v.optional(v.boolean()),
  /** On the chat server: the Genkit trace of the answer's latest request. */
  traceId: v.optional(v.string()),
  /** On a chat server with versions: which of the answers at this place this one is, oldest first from 0. */
  version: v.optional(VersionSchema),
});

export type StateChange = v.InferOutput<typeof StateChangeSchema>;

/** What the library notes about an assistant message, under `metadata.genkit`. */
export type AnswerMetadata = v.InferOutput<typeof AnswerMetadataSchema> & {
  /** Tokens used. The chat server sums the answer's model calls; `toUIMessageStream` gives the last call's. */
  usage?: Usage;
  /** On a question, if the chat server has the `access` option: the id of the user who sent it. */
  author?: string;
};

/** Empty for a message that we did not stream, and for damaged metadata. */
export function readAnswerMetadata({ metadata }: UIMessage): AnswerMetadata {
  return read(AnswerMetadataSchema, fieldsOf(metadata).genkit) ?? {};
}
