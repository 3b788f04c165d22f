import type { UIMessage } from 'ai';
import type { Artifact, Part } from '../protocol';
import type { AnswerMetadata } from '../translate/answer-metadata';

type AnyTool = (...args: never[]) => Promise<unknown>;

type InputOf<Tool> = Tool extends (input?: infer Input) => unknown ? Exclude<Input, undefined> : unknown;
// `respond` takes the output itself, where a multipart tool returns an envelope.
type OutputOf<Tool> = Tool extends { respond(interrupt: never, output: infer Output): unknown } ? Output : unknown;

/**
 * A UI message typed from the server's own definitions:
 * `GenkitUIMessage<{ getWeather: typeof getWeather }, CustomState>`.
 */
export type GenkitUIMessage<
  Tools extends Record<keyof Tools, AnyTool> = Record<string, AnyTool>,
  CustomState = unknown,
> = UIMessage<
  { genkit?: AnswerMetadata; [key: string]: unknown },
  { custom: CustomState; artifact: Artifact; genkit: Part },
  { [Name in keyof Tools & string]: { input: InputOf<Tools[Name]>; output: OutputOf<Tools[Name]> } }
>;
