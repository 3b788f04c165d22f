// The turn in flight, as `storage` holds it. See docs/formats.md before a change.
import * as v from 'valibot';
import { StateSchema } from '../genkit/protocol';
import { isRecord } from '../util/json';
import { UIChunkSchema, UIMessageSchema } from './ui-message';

const ResumedCallSchema = v.object({
  id: v.string(),
  name: v.string(),
  ref: v.optional(v.string()),
  /** Not so for a call that ran beside the interrupts. */
  interrupted: v.optional(v.boolean()),
  /** True if its card has an answered `approval`. */
  isApproval: v.optional(v.boolean()),
  /** What to show once the server has taken the answer. Absent for a restart, whose result is still to come. */
  confirmation: v.optional(v.array(UIChunkSchema)),
});

export const TurnRecordSchema = v.object({
  v: v.literal(1),
  answerId: v.string(),
  /** What the turn answers. If the user typed past calls, the answer with those calls comes first. */
  questions: v.array(UIMessageSchema),
  /** Whether the server may hold an earlier version of these questions. */
  isRedo: v.boolean(),
  /** The chat's tool call ids when the turn began. */
  takenIds: v.array(v.string()),
  /** Fingerprints of the artifacts that the chat had been given by then. */
  knownArtifacts: v.optional(v.array(v.string())),
  /** The answer that the turn goes on with, and those of its calls that the turn answers. */
  continued: v.optional(UIMessageSchema),
  resumed: v.array(ResumedCallSchema),
  /** For an agent without a store: the state that the answer's change is measured from. */
  stateBefore: v.optional(StateSchema),
  streamId: v.optional(v.string()),
  /** What the chat server knows the turn by. */
  requestId: v.optional(v.string()),
  /** The tag of the user who sent it, if the chat server has users. */
  user: v.optional(v.string()),
  /** True if another tab or device sent the turn. */
  isFollowed: v.optional(v.boolean()),
});

/** All that it takes to show a turn again after a reload. */
export type TurnRecord = v.InferOutput<typeof TurnRecordSchema>;
/** A call of the message that a turn continues. */
export type ResumedCall = v.InferOutput<typeof ResumedCallSchema>;

/** A record either continues an answer of ours, or asks questions. */
export function isWhole({ continued, resumed, questions }: TurnRecord): boolean {
  return continued ? isRecord(continued.metadata) : resumed.length === 0 && questions.length > 0;
}
