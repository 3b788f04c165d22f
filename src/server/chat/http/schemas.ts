// The body that each path of the handler takes.
import * as v from 'valibot';
import { TurnIntentSchema } from '../../../formats/chat-wire';
import { StampSchema } from '../../../formats/stamp';
import { PartSchema, ToolRequestSchema, ToolResponseSchema } from '../../../genkit/protocol';
import { AnyObject, maybe, openObject } from '../../../util/schema';

/** Stores use an id as a key or a file's name, and a header carries it. */
export const IdSchema = v.pipe(v.string(), v.maxLength(256), v.regex(/^(?!\s*$)\P{Cc}+$/u, 'Expected an id'));

const Metadata = maybe(v.pipe(AnyObject, openObject({ genkitChat: v.optional(StampSchema) })));

/** To a schema an array is an object as well. */
function object<Entries extends v.ObjectEntries>(entries: Entries) {
  return v.pipe(AnyObject, v.object(entries));
}

const InputSchema = object({
  message: maybe(object({ role: v.literal('user'), content: v.array(PartSchema), metadata: Metadata })),
  resume: maybe(
    object({
      respond: maybe(v.array(object({ toolResponse: ToolResponseSchema, metadata: Metadata }))),
      restart: maybe(v.array(object({ toolRequest: ToolRequestSchema, metadata: Metadata }))),
    }),
  ),
  detach: maybe(v.literal(false, 'A turn goes on by itself when its client leaves, so it cannot be detached')),
});

export const TurnBodySchema = object({
  data: InputSchema,
  init: maybe(
    object({
      sessionId: maybe(IdSchema),
      snapshotId: maybe(v.string()),
      state: maybe(v.never('The server keeps the state, so a client cannot send it')),
    }),
  ),
  genkitChat: maybe(TurnIntentSchema),
});

const ViewRequestSchema = maybe(
  object({ since: maybe(v.string()), limit: maybe(v.number()), before: maybe(v.string()) }),
);

export const GetSnapshotSchema = object({
  data: object({ sessionId: maybe(IdSchema), snapshotId: maybe(IdSchema) }),
  genkitChat: ViewRequestSchema,
});
export const StopSchema = object({
  data: object({ sessionId: IdSchema, requestId: maybe(v.pipe(v.string(), v.regex(/^[\w-]{1,100}$/))) }),
});
export const ListChatsSchema = object({
  data: object({
    cursor: maybe(v.string()),
    limit: maybe(v.number()),
    metadata: maybe(AnyObject),
    search: maybe(v.string()),
  }),
});
export const RenameChatSchema = object({ data: object({ sessionId: IdSchema, title: v.string() }) });
export const ChatIdSchema = object({ data: object({ sessionId: IdSchema }) });
export const SwitchVersionSchema = object({
  data: object({ sessionId: IdSchema, messageId: v.string(), index: v.number() }),
  genkitChat: ViewRequestSchema,
});
