// What the user did that the server has not confirmed, as `storage` holds it. See docs/formats.md before a change.
import * as v from 'valibot';
import { AnyObject, listOfValid } from '../util/schema';
import { UIMessageSchema } from './ui-message';

const common = { id: v.string(), /** When it was made, in milliseconds. */ at: v.number() };
const Body = v.optional(AnyObject);

/** A message that waits for its turn. Its id is the one that it will have in the chat. */
const QueuedSchema = v.object({
  ...common,
  kind: v.literal('queued'),
  message: AnyObject,
  body: Body,
  /** The unsent entries that the user has written past. If one of them fails, this message does not wait for a retry. */
  passes: v.optional(v.array(v.string())),
});

/** A question, or the answer whose calls the user has answered. The id is the message's. */
const UnsentSchema = v.object({
  ...common,
  kind: v.picklist(['ask', 'redo', 'answers']),
  message: UIMessageSchema,
  body: Body,
  /**
   * `waiting`: an edit that goes once the running turn has stopped. `accepted`: Genkit's own route is answering it, but
   * stores it only at the end. `missed`: it was not there at the last look, and may yet arrive.
   */
  status: v.picklist(['waiting', 'sending', 'accepted', 'missed', 'failed', 'refused']),
  error: v.optional(v.object({ status: v.string(), message: v.string() })),
  /** Of a redo: how the chat stood when the user went back. */
  basis: v.optional(v.string()),
  /** Of a redo: true if it may differ from the server's question only in the data of its files. */
  maySwapFile: v.optional(v.boolean()),
  /** Of a redo: the latest request that carried it. */
  requestId: v.optional(v.string()),
  /** Of a refused question: the message that it is shown after. */
  afterId: v.optional(v.string()),
});

/** A turn that this page has sent, or a Stop for one. The id is the turn's request id. */
const TurnNoteSchema = v.object({ ...common, kind: v.picklist(['turn', 'stop']) });

export const OutboxSchema = v.object({
  v: v.literal(1),
  /** The latest revision that the page had seen. If the server has none, the chat has been deleted. */
  revision: v.optional(v.string()),
  entries: listOfValid(v.union([QueuedSchema, UnsentSchema, TurnNoteSchema])),
});

export type Queued = v.InferOutput<typeof QueuedSchema>;
export type Unsent = v.InferOutput<typeof UnsentSchema>;
export type Entry = Queued | Unsent | v.InferOutput<typeof TurnNoteSchema>;
export type Outbox = v.InferOutput<typeof OutboxSchema>;
