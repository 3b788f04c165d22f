import type { UIMessage } from 'ai';
import { isRequest, isResponse, type Message, type Part, type RequestPart } from '../protocol';
import { randomId } from '../random-id';
import { createCallIds } from '../translate/call-ids';

import { findCall } from '../translate/find-call';
import { contentToUI, restoredId } from './content-to-ui';
import type { UIPart } from './ui-parts';

type OutputOf = (request: RequestPart) => { output: unknown } | undefined;

/** Maps one Genkit message to one UI message. A tool request whose ref is in `outputsByRef` gets that output. */
export function mapGenkitMessageToUI(
  message: Message,
  outputsByRef?: ReadonlyMap<string, unknown>,
  id: string = randomId(),
): UIMessage {
  return toUIMessage(message, id, new Set(), ({ toolRequest: { ref } }) =>
    ref !== undefined && outputsByRef?.has(ref) ? { output: outputsByRef.get(ref) } : undefined,
  );
}

/** One UI message for each Genkit message, with responses merged into their requests. */
export function listMessages(messages: Message[]): UIMessage[] {
  const outputs = pairOutputs(messages);
  const takenIds = new Set<string>();
  return messages
    .map(
      (message, index) =>
        message.role !== 'tool' && toUIMessage(message, restoredId(index), takenIds, (part) => outputs.get(part)),
    )
    .filter((message): message is UIMessage => message && message.parts.length > 0);
}

function pairOutputs(messages: Message[]): Map<Part, { output: unknown }> {
  const outputs = new Map<Part, { output: unknown }>();
  let waiting: { name: string; ref?: string; part: RequestPart }[] = [];
  for (const { content = [] } of messages) {
    const requests = content.filter(isRequest);
    if (requests.length) waiting = requests.map((part) => ({ ...part.toolRequest, part }));
    if (requests.some(({ metadata }) => metadata?.interrupt)) {
      const ranBeside = requests.filter(({ metadata }) => !metadata?.interrupt);
      for (const part of ranBeside) outputs.set(part, { output: part.metadata?.pendingOutput ?? null });
    }
    for (const { toolResponse } of content.filter(isResponse)) {
      const call = findCall(waiting, toolResponse);
      if (call) outputs.set(call.part, { output: toolResponse.output });
      waiting = waiting.filter((other) => other !== call);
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

  function toCard(part: RequestPart): UIPart {
    const { name, ref, input } = part.toolRequest;
    const call = { type: `tool-${name}`, toolCallId: newCallId(ref), input } as const;
    const result = outputOf(part);
    return result ? { ...call, state: 'output-available', ...result } : { ...call, state: 'input-available' };
  }

  const parts = content.flatMap((part) =>
    (isRequest(part) ? [toCard(part)] : contentToUI(part)).map((mapped) => ({
      ...mapped,
      ...(part.metadata && { metadata: part.metadata }),
    })),
  );
  return { id, role: role === 'user' || role === 'system' ? role : 'assistant', parts };
}
