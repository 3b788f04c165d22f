// What we write into snapshots, as `metadata.genkitChat` of a message or a part. See docs/formats.md before a change.
import * as v from 'valibot';
import { isAnswer } from '../genkit/parts';
import { type Message, type Metadata, type Part, PartSchema } from '../genkit/protocol';
import { fieldsOf, isRecord } from '../util/json';
import { AnyObject, maybe, read } from '../util/schema';
import { AnswerReportSchema } from './answer-metadata';
import { RefusalSchema } from './refusal';
import { UIMessageSchema } from './ui-message';
import { type Written, WrittenSchema } from './written';

const TurnStampSchema = v.object({
  /** The user's messages. In a user message, their parts lack what its content holds. Empty for a hidden turn. */
  questions: v.array(UIMessageSchema),
  answerId: v.string(),
  /** The snapshot that the turn went on from. */
  base: maybe(v.string()),
  /** What the app showed before the first question. */
  greeting: maybe(v.array(UIMessageSchema)),
});

const OutcomeSchema = v.picklist(['succeeded', 'failed', 'not-run', 'unknown', 'denied', 'skipped']);

const CardSchema = v.object({
  output: v.optional(v.unknown()),
  errorText: maybe(v.string()),
  reason: maybe(v.string()),
});

const CompactionSchema = v.object({
  summary: v.string(),
  /** How many of the chat's messages it stands for. */
  from: v.number(),
  /** If it also stands for the first steps after the question at `from`: the position of the first step that it does not. */
  stepsFrom: maybe(v.number()),
  /** How many the chat had when it was made. */
  until: v.number(),
});

export const StampSchema = v.object({
  v: v.literal(1),
  /** On the message or the response that begins a turn. */
  turn: maybe(TurnStampSchema),
  /** On a response: how its call ended. One that Genkit stored by itself has none, and has succeeded. */
  outcome: maybe(OutcomeSchema),
  /** On a response: what its card shows, where that is not what the model gets. */
  card: maybe(CardSchema),
  /** On a request whose ref we replaced. */
  providerRef: maybe(v.string()),

  // Only the chat server writes the rest.
  /** On a response that only takes the place of a result which the turn did not have when it was saved. */
  isStandIn: maybe(v.boolean()),
  /** On a request that ran beside an interrupt: its response, without the output. */
  response: maybe(PartSchema),
  /** On a tool message: the user typed past its calls. */
  isTypedPast: maybe(v.boolean()),
  /** On reasoning that the provider needs back, and never streamed. */
  isUnshown: maybe(v.boolean()),
  /** On a message that later prompts leave out, in part or whole. */
  refused: maybe(RefusalSchema),
  /** Beside that, unless it holds for every part: what they leave out of single parts, by a result's ref or a part's index. */
  refusedParts: maybe(v.array(v.tuple([v.string(), RefusalSchema]))),
  /** It was refused in the chat that it was forked from. So it is a suspect at a refusal, though an answer follows it. */
  wasRefused: maybe(v.boolean()),
  /** On the last message of an answer. */
  summary: maybe(AnswerReportSchema),
  /** On a model message: the plugin whose model wrote it. */
  provider: maybe(v.string()),
  /** On a model message: every prompt has a "go on" message after it. */
  wasAskedToGoOn: maybe(v.boolean()),
  /** On a model message whose reasoning was signed over something that prompts now leave out. */
  hasStaleReasoning: maybe(v.boolean()),
  /** On a model message: the tokens of its prompt and of itself. Only an agent that compacts notes them. */
  tokens: maybe(v.number()),
  /** On the question of a turn that has compacted. */
  compaction: maybe(CompactionSchema),
  /** On a model or tool message: what `chats.write` has added to its step. No model gets that. */
  written: maybe(v.array(WrittenSchema)),
  /** On an imported model message that begins an answer to no question: that answer's id. */
  answerId: maybe(v.string()),
  /** On imported text or reasoning that was a part of its own. */
  beginsBlock: maybe(v.boolean()),
  /** On an imported request whose card was a `dynamic-tool`. */
  isDynamic: maybe(v.boolean()),
  /** On a file: its name. A question has it in its own stamp, until the agent is given it. */
  filename: maybe(v.string()),
  /** On a request that has started: the key of `currentCall()`. */
  key: maybe(v.string()),
  /** On a request that is being restarted: what its tool gets as `resumed`, until it has a result. */
  resumed: v.optional(v.unknown()),
  /** On a request whose idempotent tool has started: until when it may be run again, in milliseconds. */
  rerunsUntil: maybe(v.number()),
  /** On a model message with calls: the model had not ended it. */
  isCutOff: maybe(v.boolean()),
  /** On a request that has interrupted: the JSON schema of an output that a client may give, or false if it may give none. */
  clientOutput: maybe(v.union([v.literal(false), AnyObject])),
  /** On a request that must not run: why its input may not be what the model meant. */
  inputFault: maybe(v.picklist(['cut-off', 'not-json'])),
  /** On a request whose whole input is a text, which a client would take for a fragment of JSON. */
  isTextInput: maybe(v.boolean()),
  /** On a request: the reason that the user gave with their approval. */
  approvalReason: maybe(v.string()),
  /** On a request that has interrupted more than once. */
  isAskedAgain: maybe(v.boolean()),

  // The rest are never stored.
  /** On a preview: its `response` adds to that of the one before. */
  isDelta: maybe(v.boolean()),
  /** On a preview: it is the call's result, ahead of its siblings'. */
  isFinal: maybe(v.boolean()),
  /** On a message that the agent is given: its place in the draft. */
  position: maybe(v.number()),
  /** On the message that a prompt has in place of the summarised turns. */
  isSummary: maybe(v.boolean()),
  /** On a request that Genkit is given under another name. */
  toolName: maybe(v.string()),
});

/** The `provider` of an imported answer. No plugin has this name, so every model gets it as another provider's: without its reasoning. */
export const IMPORTED = 'genkit-chat-transport/import';

export type Stamp = Omit<v.InferOutput<typeof StampSchema>, 'v'>;
export type Compaction = v.InferOutput<typeof CompactionSchema>;
export type TurnStamp = v.InferOutput<typeof TurnStampSchema>;
/** `failed`: the tool threw. `not-run`: it never started. `unknown`: it started, and gave no result. */
export type Outcome = v.InferOutput<typeof OutcomeSchema>;

const NO_STAMP: Stamp = Object.freeze({});
/** A turn looks at each stamp of a long history many times. No stamp is changed in place. */
const readStamps = new WeakMap<object, Stamp>();

/** A damaged stamp, or one of a later version, reads as none. */
export function readStamp({ metadata }: { metadata?: Metadata }): Stamp {
  const written = metadata?.genkitChat;
  if (!isRecord(written)) {
    return NO_STAMP;
  }
  const stamp = readStamps.get(written) ?? read(StampSchema, written) ?? NO_STAMP;
  readStamps.set(written, stamp);
  return stamp;
}

/** A copy of a message or a part, with these fields added to its stamp. */
export function withStamp<Holder extends { metadata?: Metadata }>(holder: Holder, fields: Stamp): Holder {
  const genkitChat = { ...fieldsOf(holder.metadata?.genkitChat), v: 1, ...fields };
  return { ...holder, metadata: { ...holder.metadata, genkitChat } };
}

/** `undefined` if nothing else is left. */
export function withoutStamp(given: Metadata | undefined): Metadata | undefined {
  const { genkitChat, ...metadata } = given ?? {};
  if (!genkitChat) {
    return given;
  }
  return Object.keys(metadata).length > 0 ? metadata : undefined;
}

/** A turn begins in a user message, or in the response to a call that the user typed past. */
export function readTurnStamp(message: Partial<Message>): TurnStamp | undefined {
  return [message, ...(message.content ?? [])].map((holder) => readStamp(holder).turn).find(Boolean);
}

/** Whether a message shows that this chat's model has taken all before it. An imported answer does not. */
export function isOwnAnswer(message: Message | undefined): boolean {
  return message !== undefined && isAnswer(message) && readStamp(message).provider !== IMPORTED;
}

export function withWritten(message: Message, added: Written[]): Message {
  return added.length > 0
    ? withStamp(message, { written: [...(readStamp(message).written ?? []), ...added] })
    : message;
}

export function readOutcome(response: Part): Outcome {
  return readStamp(response).outcome ?? 'succeeded';
}
