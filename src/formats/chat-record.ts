// What the chat server keeps in a snapshot's `state`, since Firestore drops unknown fields beside it.
// See docs/formats.md before a change.
import * as v from 'valibot';
import type { SessionState } from '../genkit/protocol';
import { fieldsOf } from '../util/json';
import { read } from '../util/schema';
import { UsageSchema, type Version } from './answer-metadata';

const StoredTurnSchema = v.object({
  /** What the client calls the turn. A request that arrives twice has the same. */
  requestId: v.string(),
  answerId: v.string(),
  /** The last question that the turn asked, if it asked any. */
  questionId: v.optional(v.string()),
  /** Random, since a snapshot's id recurs after a chat is deleted. It also names the turn's stream. */
  token: v.optional(v.string()),
  /** How many messages at the start are the same as in the snapshot before. */
  kept: v.optional(v.number()),
  /** How many messages at the start a summary stands for. The next turn need not read them. */
  recentFrom: v.optional(v.number()),
  /** While it runs: how many messages there were before its own output. */
  startsAt: v.optional(v.number()),
  heartbeatMs: v.optional(v.number()),
  isStopRequested: v.optional(v.boolean()),
  /** While it runs: the requests of the messages that wait for it to end after its current step. */
  steeredBy: v.optional(v.array(v.string())),
  /** The user who sent it, whom it runs as after a takeover. */
  sender: v.optional(v.string()),
  /** The tokens of this turn alone. */
  usage: v.optional(UsageSchema),
  usageByModel: v.optional(v.record(v.string(), UsageSchema)),
  /** Set if another instance may take it over. */
  recovery: v.optional(
    v.object({
      takeovers: v.number(),
      /** The takeovers in a row that have finished no step, and how far the answer had come at the last one. */
      attempts: v.number(),
      progress: v.number(),
      /** True once its instance has let it go. */
      isReleased: v.optional(v.boolean()),
    }),
  ),
  /** True if its instance died, and another closed it. */
  isAbandoned: v.optional(v.boolean()),
});

const ChatRecordSchema = v.object({
  v: v.literal(1),
  owner: v.optional(v.string()),
  agent: v.optional(v.string()),
  /** The title that `createChat` was given, in a store that has no list to keep it. */
  title: v.optional(v.string()),
  /** On a sub-agent's session: the chat that it belongs to. */
  partOf: v.optional(v.string()),
  /** The turn that wrote this snapshot, or the one that it amends. */
  turn: v.optional(StoredTurnSchema),
  /** Set if `updateChat` wrote it: the snapshot of the latest turn, which this one stands for. */
  amends: v.optional(v.object({ snapshotId: v.string(), createdAt: v.string(), parentId: v.optional(v.string()) })),
  /** Random, and new after each change that is no turn. */
  changeId: v.optional(v.string()),
});

const ForkSchema = v.object({
  /** How many messages the versions have in common. */
  at: v.number(),
  /** The version that the chat is on. */
  index: v.number(),
  /** `snapshotId` is where a version's latest branch was left. */
  versions: v.array(v.object({ answerId: v.string(), snapshotId: v.optional(v.string()) })),
});

export type ChatRecord = v.InferOutput<typeof ChatRecordSchema>;
export type TurnInStore = v.InferOutput<typeof StoredTurnSchema>;
/** A place where regenerate or edit has made versions. */
export type Fork = v.InferOutput<typeof ForkSchema>;

/** The forks are a list of their own, which a store can keep item by item. */
export type ChatState = SessionState & {
  genkitChat?: ChatRecord;
  genkitChatForks?: Fork[];
  /** The `body` of the last answer, for as long as that can go on. */
  genkitChatBody?: object | null;
};

/** `undefined` for a snapshot that Genkit's own route began. */
export function readChatRecord(state: SessionState | undefined): ChatRecord | undefined {
  return read(ChatRecordSchema, fieldsOf(state).genkitChat);
}

export function readForks(state: SessionState | undefined): Fork[] {
  return read(v.array(ForkSchema), fieldsOf(state).genkitChatForks) ?? [];
}

/** The version of each answer that has others, by the answer's id. */
export function readVersions(state: SessionState | undefined): Map<string | undefined, Version> {
  return new Map(
    readForks(state).map(({ index, versions }) => [versions[index]?.answerId, { index, count: versions.length }]),
  );
}
