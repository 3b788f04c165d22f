// What the transport and the chat server add to Genkit's wire, always under the key `genkitChat`.

import * as v from 'valibot';
import { MessageSchema, PartSchema } from '../genkit/protocol';
import { AnyObject } from '../util/schema';
import { AnswerReportSchema, VersionSchema } from './answer-metadata';
import { GrowthSchema } from './artifact-growth';
import { UIChunkSchema } from './ui-message';
import { WrittenSchema } from './written';

const StatusSchema = v.picklist(['running', 'waiting', 'failed', 'idle']);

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
      /** When the turn began, as ISO text. */
      at: v.optional(v.string()),
    }),
  ),
  /** What `chats.write` has just written. */
  written: v.optional(UIChunkSchema),
  /** After a takeover: what had been written to the message that follows. */
  placed: v.optional(v.object({ role: v.string(), written: v.array(WrittenSchema) })),
  grownArtifact: v.optional(GrowthSchema),
  /** Middleware has given up the model's attempt, and the step begins again. */
  discardsAttempt: v.optional(v.boolean()),
  /** Results of the calls that the answer had ended with, one of which has been run again. */
  lateResults: v.optional(v.array(PartSchema)),
});

/** In a result. */
export const ChatResultSchema = v.object({
  report: AnswerReportSchema,
  /** True if the stream may lack some of what is stored. */
  isStreamIncomplete: v.optional(v.boolean()),
  /** The chat's revision once the turn was closed. */
  revision: v.optional(v.string()),
  status: v.optional(StatusSchema),
});

const EntrySchema = v.object({
  id: v.string(),
  title: v.string(),
  agent: v.string(),
  updatedAt: v.string(),
  status: v.optional(StatusSchema),
  metadata: v.optional(AnyObject),
});

export const InfoSchema = v.object({ ...EntrySchema.entries, access: v.picklist(['read', 'write', 'manage']) });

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
  /** How often the latest turn has been taken over. Each attempt has a stream of its own. */
  attempt: v.optional(v.number()),
  /** Those of the requests that the client asked about which have had their turn. */
  storedRequests: v.optional(v.array(v.string())),
  /** The snapshot that the last answer ended with, if `updateChat` has stored later ones. */
  turnSnapshotId: v.optional(v.string()),
  info: v.optional(InfoSchema),
});

export const ChatListSchema = v.object({ chats: v.array(EntrySchema), nextCursor: v.optional(v.string()) });

export type ChatEvent = v.InferOutput<typeof ChatEventSchema>;
export type ChatView = v.InferOutput<typeof ChatViewSchema>;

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

/** Beside `data` in a request for a snapshot. */
export interface ViewRequest extends PageOptions {
  /** A revision. Only what has changed after it is wanted. */
  since?: string | undefined;
  /** Requests whose fate the client does not know, and a revision that none of them is older than. */
  requests?: { ids: string[]; since?: string | undefined } | undefined;
}

/** `waiting`: on the user's answer to a call. `failed`: also if its instance has died. `idle`: also after a Stop. */
export type ChatStatus = v.InferOutput<typeof StatusSchema>;

/** `read`: load, follow and fetch files. `write`: also send, stop, switch versions and change the state. `manage`: also rename, delete and change the metadata. */
export type AccessLevel = 'read' | 'write' | 'manage';

/** A chat's entry in the list, as one user gets it. Only the owner gets its `metadata`. */
export interface ChatEntry extends ChatSummary {
  /** What this user may do. */
  access: AccessLevel;
}

/** One chat in a user's list. */
export interface ChatSummary {
  id: string;
  /** The name that its owner gave it, or else the start of its first question. */
  title: string;
  /** The name of the agent that began it. */
  agent: string;
  /** When its latest turn began, or its version or state was last changed, as ISO text. */
  updatedAt: string;
  /** How its current version stands. A list has this only from `postgresStore`. */
  status?: ChatStatus;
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
  /** Only chats whose title contains each of these words, in any order, letter case and accents. It needs `postgresStore`. */
  search?: string;
}
