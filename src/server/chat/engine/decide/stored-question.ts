import type { TurnStamp } from '../../../../formats/stamp';
import { isRequest, isResponse } from '../../../../genkit/parts';
import { type Message, type Metadata, PartSchema } from '../../../../genkit/protocol';
import { packQuestions } from '../../../../history/questions';
import { read } from '../../../../util/schema';
import { badRequest } from '../../errors';

/** Keys that Genkit, its middleware, a provider or this server acts on. */
const RESERVED_METADATA = new Set([
  ...['genkitChat', 'agentPreamble', 'preamble', '_genkit_history', 'purpose', 'pending', 'cache'],
  ...['interrupt', 'resolvedInterrupt', 'resumed', 'pendingOutput', 'partial', 'agents-middleware-instructions'],
]);

/** One question as the message that the session stores. */
export function toStoredQuestion(turn: TurnStamp): Message {
  const packed = packQuestions(turn);
  const content = packed.content.map((part) => {
    const checked = read(PartSchema, part);
    if (!checked) {
      throw badRequest('A part of the message is malformed.');
    }
    if (isRequest(checked) || isResponse(checked)) {
      throw toolPartsRefused();
    }
    return { ...checked, metadata: withoutReserved(checked.metadata) };
  });
  return {
    role: 'user',
    content,
    metadata: { ...withoutReserved(packed.metadata), genkitChat: packed.metadata?.genkitChat },
  };
}

export function withoutReserved(metadata: Metadata | undefined): Metadata | undefined {
  return metadata && Object.fromEntries(Object.entries(metadata).filter(([key]) => !RESERVED_METADATA.has(key)));
}

export function toolPartsRefused() {
  return badRequest('A user message cannot hold a tool request or response.');
}
