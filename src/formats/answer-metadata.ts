// `metadata.genkit` of an assistant message. Apps store their messages, so see docs/formats.md before a change.

import type { UIMessage } from 'ai';
import * as v from 'valibot';
import { REASONS } from '../genkit/errors';
import { type Artifact, MessageSchema, PatchSchema } from '../genkit/protocol';
import { fieldsOf } from '../util/json';
import { openObject, read } from '../util/schema';
import { RefusalSchema } from './refusal';

const Count = v.optional(v.number());

export const UsageSchema = openObject({
  inputTokens: Count,
  outputTokens: Count,
  totalTokens: Count,
  thoughtsTokens: Count,
  cachedContentTokens: Count,
  /** True if a call was stopped or failed before its provider had counted it. */
  isEstimate: v.optional(v.boolean()),
});

const FinishReasonSchema = v.picklist(['stop', 'length', 'content-filter', 'tool-calls', 'error', 'other']);

/** A later release's reason must not cost the rest of the metadata. */
const ReasonSchema = v.fallback(v.nullable(v.picklist(REASONS)), null);

/** How an answer on the chat server ended. It is stored on the answer's last message, and sent with the result. */
export const AnswerReportSchema = v.object({
  stopped: v.optional(v.boolean()),
  steered: v.optional(v.boolean()),
  error: v.optional(v.string()),
  errorReason: v.optional(ReasonSchema),
  finishReason: v.optional(FinishReasonSchema),
  usage: v.optional(UsageSchema),
  traceId: v.optional(v.string()),
  compacted: v.optional(v.boolean()),
});

export const VersionSchema = v.object({ index: v.number(), count: v.number() });

export type Usage = v.InferOutput<typeof UsageSchema> & { [counter: string]: unknown };
export type AnswerReport = v.InferOutput<typeof AnswerReportSchema>;
export type Version = v.InferOutput<typeof VersionSchema>;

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
  /** On the chat server: true if the answer ended after a step, to let a steering message in. It can go on. */
  steered: v.optional(v.boolean()),
  /** On the chat server: why the answer failed, as `STATUS: text`. It is `null` once the answer goes on. */
  error: v.optional(v.nullable(v.string())),
  /** The `reason` of that error, if it has one. */
  errorReason: v.optional(ReasonSchema),
  /** On the chat server: how the answer ended, in the SDK's words. A stopped answer has none. After `length` it can go on. */
  finishReason: v.optional(v.nullable(FinishReasonSchema)),
  /** The model refused the message's `files` or `all` of it (of an answer, its tools' results), and no longer gets that. */
  refused: v.optional(RefusalSchema),
  /** True if the older turns were summarised for this answer. */
  compacted: v.optional(v.boolean()),
  /** On the chat server: the Genkit trace of the answer's latest request. */
  traceId: v.optional(v.string()),
  /** On a chat server with versions: which one this is, oldest first from 0. A question has it if it has no answer. */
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

/** Tells one state of an artifact from another. It is stored in an answer's metadata. */
export function fingerprint({ name, parts }: Artifact): string {
  return fingerprintText(JSON.stringify([name, parts]));
}

/** A short hash (FNV-1a). */
export function fingerprintText(text: string): string {
  let hash = 0x811c9dc5;
  for (let index = 0; index < text.length; index++) {
    hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
  }
  return (hash >>> 0).toString(36);
}

/** Adds to a question's `metadata.genkit`. */
export function withMarks(question: UIMessage, marks: AnswerMetadata): UIMessage {
  const metadata = fieldsOf(question.metadata);
  return { ...question, metadata: { ...metadata, genkit: { ...fieldsOf(metadata.genkit), ...marks } } };
}

/** The question as its author wrote it. */
export function withoutMarks(question: UIMessage): UIMessage {
  const { genkit, ...metadata } = fieldsOf(question.metadata);
  return genkit ? { ...question, metadata: Object.keys(metadata).length > 0 ? metadata : undefined } : question;
}
