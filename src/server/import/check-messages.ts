// Rows from another app may hold anything, so an import checks more of a message than the rest of the library reads.

import type { UIMessage } from 'ai';
import * as v from 'valibot';
import { isRequest, isResponse } from '../../genkit/parts';
import { PartSchema } from '../../genkit/protocol';
import { isToolPart, type UIPart } from '../../history/ui-parts';
import { fieldsOf } from '../../util/json';
import { AnyObject, maybe, openObject } from '../../util/schema';
import { PLAIN_PARTS } from '../agent/writes';
import { badRequest, isPublicError, toWireError } from '../errors';
import { object, toStorable, validate } from '../request-body';

const call = {
  toolCallId: v.string(),
  state: v.picklist([
    'input-streaming',
    'input-available',
    'approval-requested',
    'approval-responded',
    'output-available',
    'output-error',
    'output-denied',
  ]),
  errorText: maybe(v.string()),
  approval: maybe(openObject({ approved: maybe(v.boolean()), reason: maybe(v.string()) })),
};

const PART_SCHEMAS = new Map<string, v.GenericSchema>([
  ...PLAIN_PARTS.map((schema) => [schema.entries.type.literal, schema] as const),
  ['text', v.object({ text: v.string() })],
  ['reasoning', v.object({ text: v.string() })],
  ['step-start', v.unknown()],
  ['tool-', v.object(call)],
  ['dynamic-tool', v.object({ ...call, toolName: v.string() })],
  [
    'data-',
    v.object({
      id: v.optional(v.string()),
      transient: v.optional(v.literal(false)),
      toolCallId: v.optional(v.never()),
    }),
  ],
  [
    'data-genkit',
    v.object({
      data: v.pipe(
        PartSchema,
        v.check((part) => !isRequest(part) && !isResponse(part), 'Expected no tool part'),
      ),
    }),
  ],
  // These two are of `ai` 7.
  ['custom', v.unknown()],
  ['reasoning-file', v.unknown()],
]);

const ImportedMessageSchema = object({
  id: v.pipe(v.string(), v.nonEmpty()),
  role: v.picklist(['user', 'assistant'], "Expected user or assistant. A system message belongs in the agent's own"),
  metadata: maybe(AnyObject),
  parts: v.array(openObject({ type: v.string() })),
});

/** Names the message in any refusal of `work`. */
export async function atMessage<Result>(index: number, work: () => Result | Promise<Result>): Promise<Result> {
  try {
    return await work();
  } catch (error) {
    const isRefusal = isPublicError(error) && error.status === 'INVALID_ARGUMENT';
    throw isRefusal ? badRequest(`messages[${index}]: ${toWireError(error).message}`) : error;
  }
}

/** Gives a copy. `ids` are those of the messages before it. */
export function checkMessage(given: unknown, ids: Set<string>): UIMessage {
  const { id, role, metadata, parts: givenParts } = validate(ImportedMessageSchema, toStorable(given, 'The message'));
  if (ids.has(id)) {
    throw badRequest('An earlier message has the same id.');
  }
  ids.add(id);
  const parts = givenParts.map((part, index) => {
    const schema = PART_SCHEMAS.get(part.type) ?? PART_SCHEMAS.get(/^(tool|data)-(?=.)/.exec(part.type)?.[0] ?? '');
    if (!schema || (role === 'user' && isToolPart(part))) {
      throw badRequest(`parts.${index}: A message of the ${role} cannot hold a part of this type.`);
    }
    validate(v.object({ parts: v.object({ [index]: schema }) }), { parts: { [index]: part } });
    // The SDK keeps a writer's `transient: false` in the part.
    const { transient: _, ...lasting } = fieldsOf(part);
    // The schema has checked what the SDK's type asks.
    return lasting as UIPart;
  });
  return { id, role, metadata, parts };
}
