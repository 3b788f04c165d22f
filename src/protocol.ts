// The shapes on Genkit's wire. They are written out here so that a front end needs no `genkit` install.

export type Metadata = Record<string, unknown>;

export interface ToolRequest {
  name: string;
  ref?: string;
  input?: unknown;
  partial?: boolean;
}

interface ToolResponse {
  name: string;
  ref?: string;
  output?: unknown;
}

export interface Part {
  text?: string;
  reasoning?: string;
  media?: { url: string; contentType?: string };
  toolRequest?: ToolRequest;
  toolResponse?: ToolResponse;
  data?: unknown;
  custom?: Metadata;
  resource?: { uri: string };
  metadata?: Metadata;
}

export type RequestPart = Part & { toolRequest: ToolRequest };
export type ResponsePart = Part & { toolResponse: ToolResponse };

export interface Message {
  role: 'system' | 'user' | 'model' | 'tool';
  content: Part[];
  metadata?: Metadata;
}

export interface ModelChunk {
  role?: Message['role'];
  index?: number;
  content?: Part[];
}

export interface Artifact {
  name?: string;
  parts: Part[];
  metadata?: Metadata;
}

export interface PatchOperation {
  op: string;
  path: string;
  from?: string;
  value?: unknown;
}

export interface AgentChunk {
  modelChunk?: ModelChunk;
  customPatch?: PatchOperation[];
  artifact?: Artifact;
}

export interface SessionState {
  sessionId?: string;
  messages?: Message[];
  custom?: unknown;
  artifacts?: Artifact[];
}

export interface Resume {
  respond?: ResponsePart[];
  restart?: RequestPart[];
}

export interface AgentRequest {
  data: { message?: Message; resume?: Resume };
  init: { sessionId: string; snapshotId?: string } | { state: SessionState };
}

export interface AgentResult {
  message?: Message;
  finishReason?: string;
  snapshotId?: string;
  state?: SessionState;
  error?: unknown;
}

export interface Snapshot {
  snapshotId?: string;
  parentId?: string;
  status?: string;
  state?: SessionState;
}

export function isRequest(part: Part): part is RequestPart {
  return !!part.toolRequest;
}

export function isResponse(part: Part): part is ResponsePart {
  return !!part.toolResponse;
}
