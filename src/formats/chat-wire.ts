// What the transport and the chat server add to Genkit's wire, always under the key `genkitChat`.
import * as v from 'valibot';
import { AnswerSummarySchema, VersionSchema } from './answer-summary';

/** In a chunk. */
export const ChatEventSchema = v.object({
  /** The first chunk of a turn: it is stored. */
  stored: v.optional(
    v.object({
      answerId: v.string(),
      snapshotId: v.string(),
      version: v.optional(VersionSchema),
      /** True if the chat has turns that the sender had not seen. */
      isSenderBehind: v.optional(v.boolean()),
    }),
  ),
  /** Middleware has given up the model's attempt, and the step begins again. */
  discardsAttempt: v.optional(v.boolean()),
});

/** In a result. */
export const ChatResultSchema = v.object({
  summary: AnswerSummarySchema,
  /** True if the stream may lack some of what is stored. */
  isStreamIncomplete: v.optional(v.boolean()),
});

export const ChatListSchema = v.object({
  chats: v.array(v.object({ id: v.string(), title: v.string(), agent: v.string(), updatedAt: v.string() })),
  nextCursor: v.optional(v.string()),
});

export type ChatEvent = v.InferOutput<typeof ChatEventSchema>;
export type ChatResult = v.InferOutput<typeof ChatResultSchema>;

/** Beside `data` and `init` in a request. */
export const TurnIntentSchema = /* @__PURE__ */ v.object({
  requestId: v.pipe(v.string(), v.regex(/^[\w-]{1,64}$/)),
  /** Only the first two go back. The SDK makes an edit look like `sendMessage()` after an unanswered question. */
  action: v.picklist(['regenerate', 'edit-or-retry', 'send']),
  /** The last answer on the sender's screen, if the server gave it. */
  lastAnswer: v.optional(v.object({ id: v.string(), snapshotId: v.string() })),
  /** Where there is no such answer: the chat's first questions, as far as the sender has seen them stored. */
  openingIds: v.optional(v.array(v.string())),
});
export type TurnIntent = v.InferOutput<typeof TurnIntentSchema>;

/** One chat in a user's list. */
export interface ChatSummary {
  id: string;
  /** The name that its owner gave it, or else the start of its first question. */
  title: string;
  /** The name of the agent that began it. */
  agent: string;
  /** When its latest turn began, as ISO text. */
  updatedAt: string;
}

/** One page of a user's chats, latest turn first. */
export interface ChatList {
  chats: ChatSummary[];
  /** Pass it as `cursor` to get the next page. Absent on the last page. */
  nextCursor?: string;
}

/** Which page of the chat list to give. */
export interface ListChatsOptions {
  /**
   * The `nextCursor` of the page before.
   * @default the first page
   */
  cursor?: string;
  /**
   * How many chats a page holds. More than 200 counts as 200.
   * @default 50
   */
  limit?: number;
}
