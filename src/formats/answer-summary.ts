import * as v from 'valibot';
import { openObject } from '../util/schema';

const Count = v.optional(v.number());

export const UsageSchema = openObject({ inputTokens: Count, outputTokens: Count, totalTokens: Count });

export const FinishReasonSchema = v.picklist(['stop', 'length', 'content-filter', 'tool-calls', 'error', 'other']);

/** How an answer on the chat server ended. It is stored on the answer's last message, and sent with the result. */
export const AnswerReportSchema = v.object({
  stopped: v.optional(v.boolean()),
  error: v.optional(v.string()),
  finishReason: v.optional(FinishReasonSchema),
  usage: v.optional(UsageSchema),
  traceId: v.optional(v.string()),
  compacted: v.optional(v.boolean()),
});

export const VersionSchema = v.object({ index: v.number(), count: v.number() });

export type Usage = v.InferOutput<typeof UsageSchema> & { [counter: string]: unknown };
export type AnswerReport = v.InferOutput<typeof AnswerReportSchema>;
export type Version = v.InferOutput<typeof VersionSchema>;
