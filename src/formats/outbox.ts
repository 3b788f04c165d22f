// What the user did that the server has not confirmed, as `storage` holds it. See docs/formats.md before a change.
import * as v from 'valibot';
import { REASONS } from '../genkit/errors';
import { AnyObject, listOfValid } from '../util/schema';
import { UIMessageSchema } from './ui-message';

const Ids = v.array(v.string());
const Flag = v.optional(v.boolean());
/** `at` is when the entry was made, in milliseconds. `user` is the tag of the user that it belongs to, once that is known. */
const named = { requestId: v.string(), at: v.number(), user: v.optional(v.string()) };

const command = {
  ...named,
  answerId: v.string(),
  body: v.optional(AnyObject),
  status: v.picklist([
    /** Answers to calls that the user is still giving. They are never stored. */
    'given',
    /** A message that waits until the chat is ready. */
    'queued',
    /** It goes as soon as no request is under way. */
    'due',
    'sending',
    /** Genkit's own route is answering it, but stores it only at the end. */
    'accepted',
    /** Its request has ended, and no load has looked for it since. */
    'unknown',
    /** It was not there at one look, and may yet arrive. */
    'missed',
    'failed',
    'refused',
  ]),
  /** Set until the user has moved on from it. */
  error: v.optional(v.object({ status: v.string(), message: v.string(), reason: v.optional(v.picklist(REASONS)) })),
  /** The requests that have carried it, and a revision that none of them is older than. */
  sentAs: Ids,
  since: v.optional(v.string()),
};

const QuestionEntrySchema = v.object({
  ...command,
  kind: v.picklist(['ask', 'redo']),
  questionId: v.string(),
  /** What `sendMessage` was given, or the question that is asked again. */
  message: AnyObject,
  /** The entries that the user wrote past. If one of them fails, this message does not wait for a retry. */
  passes: v.optional(Ids),
  /** It was typed past an error or an open call, so the queue ahead of it goes with it. */
  takesQueue: Flag,
  /** While it is queued, the turns ahead of it end after their current step. */
  steers: Flag,
  /** It was refused together with others, and now has a request of its own. */
  goesAlone: Flag,
  /** Once refused: the message that it is shown after. */
  afterId: v.optional(v.string()),
  /** Of a redo: true if its text is stored nowhere else. */
  isEdit: Flag,
  /** Of a redo: what the user had seen when they went back. */
  basis: v.optional(v.object({ revision: v.optional(v.string()), ownRequests: Ids })),
  /** Of a redo: the entries that it hides. They go when it arrives, and come back if it is taken back. */
  displaces: v.optional(Ids),
});

const AnswerEntrySchema = v.object({
  ...command,
  kind: v.literal('answer'),
  /** The answer whose cards the user has answered. */
  message: UIMessageSchema,
  /** The user has moved on, so it only waits to be found, and is never sent again. */
  isPassed: Flag,
});

/** A request that this page has sent, or a Stop for one. */
const NoteSchema = v.object({ ...named, kind: v.picklist(['sent', 'stop']) });

/** The server may have been told that the queued message of this request steers the turn of the request `ahead`. */
const SteerSchema = v.object({ ...named, kind: v.literal('steer'), ahead: v.string(), isTold: Flag });

export const OutboxSchema = v.object({
  v: v.literal(2),
  /** The latest revision that the page had seen. If the server has none, the chat has been deleted. */
  revision: v.optional(v.string()),
  entries: listOfValid(v.union([QuestionEntrySchema, AnswerEntrySchema, NoteSchema, SteerSchema])),
});

export type QuestionEntry = v.InferOutput<typeof QuestionEntrySchema>;
export type AnswerEntry = v.InferOutput<typeof AnswerEntrySchema>;
export type CommandEntry = QuestionEntry | AnswerEntry;
export type Note = v.InferOutput<typeof NoteSchema>;
export type Steer = v.InferOutput<typeof SteerSchema>;
export type Entry = CommandEntry | Note | Steer;
export type Outbox = v.InferOutput<typeof OutboxSchema>;
