import type { UIMessage } from 'ai';
import { createCallIds, noteOn } from '../formats/call-note';
import { CallQueue, queueCalls } from '../genkit/call-queue';
import { isOpenInterrupt, isRequest, isResponse } from '../genkit/parts';
import { type Message, MessageSchema, type RequestPart } from '../genkit/protocol';
import { contentToUI } from '../history/content';
import { restoredId } from '../history/ui-messages';
import type { UIPart } from '../history/ui-parts';
import { randomId } from '../util/random-id';
import { read } from '../util/schema';

type OutputOf = (request: RequestPart) => { output: unknown } | undefined;

/**
 * Maps one Genkit message to one UI message. Damaged parts are left out.
 *
 * @param outputsByRef A tool request whose ref is in it gets that output.
 * @param id The message's id. The default is a random one.
 */
export function mapGenkitMessageToUI(
  message: Message,
  outputsByRef?: ReadonlyMap<string, unknown>,
  id: string = randomId(),
): UIMessage {
  const content = read(MessageSchema.entries.content, message.content) ?? [];
  return toUIMessage({ ...message, content }, id, new Set(), ({ toolRequest: { ref } }) =>
    ref !== undefined && outputsByRef?.has(ref) ? { output: outputsByRef.get(ref) } : undefined,
  );
}

/** One UI message for each Genkit message, with responses merged into their requests. */
export function listMessages(messages: Message[]): UIMessage[] {
  const outputs = pairOutputs(messages);
  const takenIds = new Set<string>();
  return messages
    .flatMap((message, index) =>
      message.role === 'tool' ? [] : toUIMessage(message, restoredId(index), takenIds, (part) => outputs.get(part)),
    )
    .filter(({ parts }) => parts.length > 0);
}

function pairOutputs(messages: Message[]): Map<RequestPart, { output: unknown }> {
  const outputs = new Map<RequestPart, { output: unknown }>();
  let waiting = new CallQueue<RequestPart>();
  for (const { content } of messages) {
    const requests = content.filter(isRequest);
    if (requests.length > 0) {
      waiting = queueCalls(requests, ({ toolRequest }) => toolRequest);
    }
    const ranBesideInterrupts = requests.some(isOpenInterrupt) ? requests.filter((part) => !isOpenInterrupt(part)) : [];
    for (const part of ranBesideInterrupts) {
      outputs.set(part, { output: part.metadata?.pendingOutput ?? null });
    }
    for (const { toolResponse } of content.filter(isResponse)) {
      const request = waiting.take(toolResponse);
      if (request) {
        outputs.set(request, { output: toolResponse.output });
      }
    }
  }
  return outputs;
}

function toUIMessage(
  { role, content = [] }: Message,
  id: string,
  takenIds: Set<string>,
  outputOf: OutputOf,
): UIMessage {
  const newCallId = createCallIds(id, takenIds);

  function toToolPart(part: RequestPart): UIPart {
    const { name, ref, input } = part.toolRequest;
    const toolCallId = newCallId(ref);
    const note = noteOn(toolCallId, part.toolRequest);
    const noted = note && { callProviderMetadata: { genkitChat: note } };
    const call = { type: `tool-${name}`, toolCallId, input: input ?? {}, ...noted } as const;
    const result = outputOf(part);
    return result ? { ...call, state: 'output-available', ...result } : { ...call, state: 'input-available' };
  }

  const parts = content.flatMap((part) => {
    const mapped = isRequest(part) ? [toToolPart(part)] : contentToUI(part);
    const { metadata } = part;
    return metadata ? mapped.map((uiPart) => ({ ...uiPart, metadata })) : mapped;
  });
  return { id, role: role === 'user' || role === 'system' ? role : 'assistant', parts };
}
