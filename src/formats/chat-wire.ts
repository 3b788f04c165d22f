// What the transport and the chat server add to Genkit's wire, always under the key `genkitChat`.

import * as v from 'valibot';
import { MessageSchema, PartSchema } from '../genkit/protocol';
import { AnyObject } from '../util/schema';
import { AnswerReportSchema, VersionSchema } from './answer-metadata';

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
      revision: v.optional(v.string()),
    }),
  ),
  /** Middleware has given up the model's attempt, and the step begins again. */
  discardsAttempt: v.optional(v.boolean()),
  /** Results of the calls that the answer had ended with, one of which has been run again. */
  lateResults: v.optional(v.array(PartSchema)),
});

/** In a result. */
export const ChatResultSchema = v.object({
  summary: AnswerReportSchema,
  /** True if the stream may lack some of what is stored. */
  isStreamIncomplete: v.optional(v.boolean()),
  /** The chat's revision once the turn was closed. */
  revision: v.optional(v.string()),
  isDeleted: v.optional(v.boolean()),
});

/** Beside a snapshot's state: which part of the chat its messages are. */
export const ChatViewSchema = v.object({
  revision: v.string(),
  /** True if the client has this revision, and so gets nothing else. */
  isUnchanged: v.optional(v.boolean()),
  /** How many stored messages come before these. */
  offset: v.optional(v.number()),
  /** In a catch-up: the last UI message that has not changed. These messages follow it. */
  afterId: v.optional(v.string()),
  olderCursor: v.optional(v.string()),
  /** The last question and its answer, with as much as a running turn has saved. */
  draft: v.optional(v.array(MessageSchema)),
  /** The request whose turn another instance has taken over, under a new id. */
  takesOver: v.optional(v.string()),
});

export const ChatListSchema = v.object({
  chats: v.array(
    v.object({
      id: v.string(),
      title: v.string(),
      agent: v.string(),
      updatedAt: v.string(),
      metadata: v.optional(AnyObject),
    }),
  ),
  nextCursor: v.optional(v.string()),
});

export type ChatEvent = v.InferOutput<typeof ChatEventSchema>;
export type ChatView = v.InferOutput<typeof ChatViewSchema>;

/** Beside `data` and `init` in a request. */
export const TurnIntentSchema = /* @__PURE__ */ v.object({
  requestId: v.pipe(v.string(), v.regex(/^[\w-]{1,64}$/)),
  /** Only the first two go back. The SDK makes an edit look like `sendMessage()` after an unanswered question. */
  action: v.picklist(['regenerate', 'edit-or-retry', 'send']),
  /** The last answer on the sender's screen, if the server gave it. */
  lastAnswer: v.optional(v.object({ id: v.string(), snapshotId: v.string() })),
  /** Where there is no such answer: the chat's first questions, as far as the sender has seen them stored. */
  openingIds: v.optional(v.array(v.string())),
  /** From the hook: the latest revision whose turn the user has seen. */
  revision: v.optional(v.string()),
});
export type TurnIntent = v.InferOutput<typeof TurnIntentSchema>;

/** Which part of a chat to load. */
export interface PageOptions {
  /**
   * How many of the last messages to give, rounded up to whole turns. A route that cannot page gives them all.
   * @default all
   */
  limit?: number;
  /**
   * The `olderCursor` of a page, to get the messages before it.
   * @default the end of the chat
   */
  before?: string;
}

/** Beside `data` in a request for a snapshot. With `since`, a revision, only what has changed after it is wanted. */
export type ViewRequest = PageOptions & { since?: string };

/** One chat in a user's list. */
export interface ChatSummary {
  id: string;
  /** The name that its owner gave it, or else the start of its first question. */
  title: string;
  /** The name of the agent that began it. */
  agent: string;
  /** When its latest turn began, as ISO text. */
  updatedAt: string;
  /** What server code has noted on it. Only `postgresStore` has this. */
  metadata?: Record<string, unknown>;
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
  /** Only chats whose metadata has equal values under these keys. It needs `postgresStore`. */
  metadata?: Record<string, unknown>;
  /** Only chats whose title contains this text, in any letter case. It needs `postgresStore`. */
  search?: string;
}
