// The shapes on Genkit's wire. They are written out here so that a front end needs no `genkit` install.
import * as v from 'valibot';
import { AnyObject, listOfValid, maybe, openObject } from '../util/schema';

const Text = maybe(v.string());
const Anything = v.optional(v.unknown());
const Role = v.picklist(['system', 'user', 'model', 'tool']);

const contentFields = {
  text: Text,
  reasoning: Text,
  media: maybe(openObject({ url: v.string(), contentType: Text })),
  data: Anything,
  custom: maybe(AnyObject),
  resource: maybe(openObject({ uri: v.string() })),
  metadata: maybe(AnyObject),
};

export const ToolRequestSchema = openObject({
  // Go names a call only in its first fragment.
  name: v.optional(v.string(), ''),
  ref: Text,
  input: Anything,
  partial: maybe(v.boolean()),
});

export const ToolResponseSchema = openObject({
  name: v.string(),
  ref: Text,
  output: Anything,
  content: maybe(v.array(openObject(contentFields))),
});

export const PartSchema = openObject({
  ...contentFields,
  toolRequest: maybe(ToolRequestSchema),
  toolResponse: maybe(ToolResponseSchema),
});

/** A damaged part is left out, so that it does not cost the rest of the chat. */
export const MessageSchema = openObject({ role: Role, content: listOfValid(PartSchema), metadata: maybe(AnyObject) });

const ModelChunkSchema = openObject({
  role: maybe(Role),
  index: maybe(v.number()),
  content: maybe(v.array(PartSchema)),
  custom: Anything,
});

const ArtifactSchema = openObject({ name: Text, parts: listOfValid(PartSchema), metadata: maybe(AnyObject) });

export const PatchSchema = v.array(v.object({ op: v.string(), path: v.string(), from: Text, value: Anything }));

export const StateSchema = openObject({
  sessionId: Text,
  messages: v.optional(listOfValid(MessageSchema)),
  custom: Anything,
  artifacts: v.optional(listOfValid(ArtifactSchema)),
});

export const AgentChunkSchema = v.object({
  modelChunk: maybe(ModelChunkSchema),
  customPatch: maybe(PatchSchema),
  artifact: maybe(ArtifactSchema),
  /** What the chat server adds. */
  genkitChat: Anything,
});

export const AgentResultSchema = v.object({
  sessionId: Text,
  message: maybe(openObject({ ...MessageSchema.entries, role: v.optional(Role, 'model') })),
  artifacts: v.optional(listOfValid(ArtifactSchema)),
  finishReason: Text,
  snapshotId: Text,
  state: maybe(StateSchema),
  error: Anything,
  /** What the chat server adds. */
  genkitChat: Anything,
});

export const SnapshotSchema = v.object({
  snapshotId: Text,
  parentId: Text,
  status: Text,
  state: maybe(StateSchema),
  error: Anything,
  /** What the chat server adds. */
  genkitChat: Anything,
});

/** Free-form data on a Genkit message or part. */
export type Metadata = Record<string, unknown>;
/** One piece of a Genkit message: text, reasoning, media, data, a tool request or a tool response. */
export type Part = v.InferOutput<typeof PartSchema>;
/** A Genkit message. */
export type Message = v.InferOutput<typeof MessageSchema>;
/** A named document that an agent keeps in its session. */
export type Artifact = v.InferOutput<typeof ArtifactSchema>;
/** A session as Genkit stored it after one turn, which `agent.getSnapshotData` gives. */
export type Snapshot = v.InferOutput<typeof SnapshotSchema>;

export type ToolRequest = v.InferOutput<typeof ToolRequestSchema>;
export type RequestPart = Part & { toolRequest: ToolRequest };
export type ResponsePart = Part & { toolResponse: v.InferOutput<typeof ToolResponseSchema> };
export type ModelChunk = v.InferOutput<typeof ModelChunkSchema>;
export type PatchOperation = v.InferOutput<typeof PatchSchema>[number];
export type SessionState = v.InferOutput<typeof StateSchema>;
export type AgentChunk = v.InferOutput<typeof AgentChunkSchema>;
export type AgentResult = v.InferOutput<typeof AgentResultSchema>;

export interface Resume {
  respond?: ResponsePart[];
  restart?: RequestPart[];
}

export interface AgentInput {
  message?: Message;
  resume?: Resume;
}

export interface AgentRequest {
  data: AgentInput;
  init: { sessionId: string; snapshotId?: string } | { state: SessionState };
  /** For the chat server. Genkit's own routes ignore it. */
  genkitChat?: object;
}
