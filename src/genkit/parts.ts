import { isString } from '../util/json';
import type { Message, Part, RequestPart, ResponsePart } from './protocol';

export type BlockKind = 'text' | 'reasoning';

export function isRequest(part: Part): part is RequestPart {
  return part.toolRequest !== undefined;
}

export function isResponse(part: Part): part is ResponsePart {
  return part.toolResponse !== undefined;
}

/** Whether the agent waits for an answer to this request. */
export function isOpenInterrupt({ metadata }: Part): boolean {
  return Boolean(metadata?.interrupt);
}

/** What a part shows as. Tool requests and responses are none of these. */
export function kindOf(part: Part): BlockKind | 'attachment' | undefined {
  if (isString(part.text)) {
    return 'text';
  }
  if (isString(part.reasoning)) {
    return 'reasoning';
  }
  const { media, data, custom, resource } = part;
  return [media, data, custom, resource].some((field) => field !== undefined && field !== null)
    ? 'attachment'
    : undefined;
}

/** What a provider has signed a part with, to get it back unchanged. Anthropic streams an empty one. */
export function signatureOf({ metadata }: Part): unknown {
  return metadata?.thoughtSignature ?? metadata?.signature;
}

/** Anthropic's plugin reports the provider's own tools as text parts full of JSON. */
export function isServerToolDump({ metadata }: Part): boolean {
  return Boolean(metadata?.anthropicServerToolUse ?? metadata?.anthropicServerToolResult);
}

export function textOf(parts: Part[]): string {
  return parts.map((part) => part.text ?? '').join('');
}

export function saysSomething(part: Part): boolean {
  return kindOf(part) !== 'reasoning' && part.text?.trim() !== '';
}

/** Whether a streamed part is more than the empty one that a block begins with. */
export function isOutput(part: Part): boolean {
  return (part.text ?? part.reasoning) !== '';
}

export function isAnswer({ role, content }: Message): boolean {
  return role === 'model' && content.some(saysSomething);
}
