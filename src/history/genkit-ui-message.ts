import type { UIMessage } from 'ai';
import type { AnswerMetadata } from '../formats/answer-metadata';
import type { ChatEntry } from '../formats/chat-wire';
import type { Artifact, Part } from '../genkit/protocol';

type AnyTool = (...args: never[]) => Promise<unknown>;

type InputOf<Tool> = Tool extends (input?: infer Input) => unknown ? Exclude<Input, undefined> : unknown;
// `respond` takes the output itself, where a multipart tool returns an envelope.
type OutputOf<Tool> = Tool extends { respond(interrupt: never, output: infer Output): unknown } ? Output : unknown;

/**
 * A UI message typed from the server's own definitions: its tool parts, `addToolOutput`, `onData` and its metadata.
 * Each key of `Tools` must be its tool's name. `DataParts` and `Metadata` are what `chats.write` may write.
 *
 * @example
 * import type { getWeather } from './tools';
 * type Message = GenkitUIMessage<{ getWeather: typeof getWeather }, { unit: 'C' | 'F' }, { chart: { values: number[] } }>;
 */
export type GenkitUIMessage<
  Tools extends Record<keyof Tools, AnyTool> = Record<string, AnyTool>,
  CustomState = unknown,
  DataParts extends object = Record<never, never>,
  Metadata extends object = Record<string, unknown>,
> = UIMessage<
  { genkit?: AnswerMetadata } & Partial<Metadata>,
  { custom: CustomState; artifact: Artifact; genkit: Part } & { [Name in keyof DataParts]: DataParts[Name] },
  { [Name in keyof Tools & string]: { input: InputOf<Tools[Name]>; output: OutputOf<Tools[Name]> } }
>;

/** The custom state that a message type was declared with. */
export type CustomStateOf<Message> = Message extends UIMessage<unknown, infer Data> ? Data['custom'] : unknown;

/** A chat as it was on the screen, with the state that the agent will go on from. */
export interface LoadedChat<UI_MESSAGE extends UIMessage = UIMessage> {
  messages: UI_MESSAGE[];
  custom: CustomStateOf<UI_MESSAGE> | undefined;
  artifacts: Artifact[];
  /** Set if there are earlier messages. Pass it as `before` to get them. */
  olderCursor?: string;
  /** On the chat server: the answer that is being written, as far as it has been saved. The hook shows it at once. */
  draft?: UI_MESSAGE;
  /** On the chat server: changes whenever the chat does. Given to the hook, it saves loading the chat a second time. */
  revision?: string;
  /** On the chat server, once the chat exists: its title and status, and what this user may do. */
  info?: ChatEntry;
}
