// Brings what releases 0.1 to 0.3 stored to today's shape, as it is read.
import * as v from 'valibot';
import { queueCalls } from '../genkit/call-queue';
import { isRequest, isResponse } from '../genkit/parts';
import type { Message, Part } from '../genkit/protocol';
import { fieldsOf, isRecord } from '../util/json';
import { listOfValid, maybe, read } from '../util/schema';
import { fingerprintText } from './answer-metadata';
import { isOwnAnswer, type Outcome, readStamp, type Stamp, withStamp } from './stamp';
import type { TurnRecord } from './turn-record';

const OldCardSchema = v.object({
  state: v.string(),
  output: v.optional(v.unknown()),
  errorText: maybe(v.string()),
  outcome: maybe(v.picklist(['failed', 'not-run', 'unknown'])),
  approval: maybe(v.object({ approved: maybe(v.boolean()), reason: maybe(v.string()) })),
});
type OldCard = v.InferOutput<typeof OldCardSchema>;

/** These releases told some outcomes only by their text. */
const OUTCOMES_BY_TEXT = new Map<string | undefined, Outcome>([
  ['The tool may have run. Its outcome is unknown.', 'unknown'],
  ['The tool did not run.', 'not-run'],
]);

/** A message that needs no change stays the same object. */
export function upgradeMessages(messages: Message[]): Message[] {
  return messages.map((message, index) => {
    if (message.role === 'user') {
      // Release 0.2 marked questions as refused on a guess, and some of them were answered after all.
      const isAnswered = readStamp(message).refused === 'all' && isOwnAnswer(messages[index + 1]);
      return isAnswered ? withStamp(message, { refused: undefined }) : message;
    }
    return message.content.some(hasOldCard) ? withOutcomes(message, messages[index - 1]) : message;
  });
}

function oldStampOn({ metadata }: Part): Record<string, unknown> {
  return fieldsOf(metadata?.genkitChat);
}

function hasOldCard(part: Part): boolean {
  const { card, cards, response } = oldStampOn(part);
  return Boolean(fieldsOf(card).state ?? cards) || (isRecord(response) && hasOldCard(response));
}

/** A response had the look of its card. On Genkit's own route one response listed them all, in the order of the calls. */
function withOutcomes(message: Message, calls: Message | undefined): Message {
  const cards = message.content.map((part) => oldStampOn(part).cards).find(Array.isArray) ?? [];
  const requests = calls?.content.filter(isRequest) ?? [];
  const unpaired = queueCalls([...requests.entries()], ([, { toolRequest }]) => toolRequest);
  const content = message.content.map((part) => {
    const { response } = readStamp(part);
    if (response) {
      return withStamp(part, { response: withOutcome(response, undefined) });
    }
    const [position = -1] = (isResponse(part) && unpaired.take(part.toolResponse)) || [];
    return withOutcome(part, cards[position]);
  });
  return { ...message, content };
}

function withOutcome(response: Part, listed: unknown): Part {
  const card = read(OldCardSchema, oldStampOn(response).card ?? listed);
  return card && !readStamp(response).outcome ? withStamp(response, toStamp(card)) : response;
}

function toStamp({ state, output, errorText, outcome, approval }: OldCard): Stamp {
  if (state === 'output-denied' || approval?.approved === false) {
    return { outcome: 'denied', card: { reason: approval?.reason } };
  }
  if (state === 'output-error') {
    const byText = OUTCOMES_BY_TEXT.get(errorText);
    return { outcome: outcome ?? byText ?? 'failed', card: { errorText }, isStandIn: byText !== undefined };
  }
  const hasOutput = state === 'output-available' && !fieldsOf(output).__genkitVercelAiRestart__;
  return hasOutput ? { outcome: 'succeeded', card: { output } } : { outcome: 'skipped', card: undefined };
}

const OldOutboxSchema = v.looseObject({
  v: v.literal(1),
  entries: listOfValid(
    v.looseObject({
      kind: v.string(),
      id: v.string(),
      status: v.optional(v.string()),
      basis: v.optional(v.string()),
      requestId: v.optional(v.string()),
      passes: v.optional(v.array(v.string())),
    }),
  ),
});

/**
 * Takes what `storage` holds, and gives what `OutboxSchema` can read. Release 0.2, and plain `useChat`, keep no outbox
 * but only the turn in flight.
 */
export function upgradeOutbox(stored: unknown, turn: TurnRecord | undefined): unknown {
  const old = read(OldOutboxSchema, stored ?? (turn && !turn.isFollowed && toOldOutbox(turn)));
  if (!old) {
    return stored;
  }
  const ownRequests = old.entries.flatMap(({ kind, id }) => (kind === 'turn' ? id : []));
  const entries = old.entries.map((given) => {
    const { kind, id, status = 'queued', basis, requestId, passes, ...entry } = given;
    if (kind === 'turn' || kind === 'stop') {
      return { ...entry, kind: kind === 'turn' ? 'sent' : kind, requestId: id.replace(/--takeover-\d+$/, '') };
    }
    const isUnknown = status === 'waiting' || status === 'sending';
    const common = { ...entry, status: isUnknown ? 'unknown' : status, sentAs: requestId ? [requestId] : [] };
    const ids = { requestId: toRequestId(given) };
    if (kind === 'answers') {
      return { ...common, ...ids, kind: 'answer', answerId: id };
    }
    const isInFlight = kind === 'redo' ? requestId === turn?.requestId : id === turn?.questions.at(-1)?.id;
    const answerId = turn && isInFlight ? turn.answerId : `${ids.requestId}-answer`;
    const passed = old.entries.filter((each) => passes?.includes(each.id)).map(toRequestId);
    const question = { ...common, ...ids, kind: 'ask', answerId, questionId: id, passes: passed };
    return kind === 'redo' ? { ...question, kind, isEdit: true, basis: { revision: basis, ownRequests } } : question;
  });
  return { ...old, v: 2, entries };
}

/** The id follows from the entry, since each write of the outbox reads it again. */
function toRequestId({ kind, id, at, requestId }: v.InferOutput<typeof OldOutboxSchema>['entries'][number]): string {
  return requestId ?? fingerprintText(`${kind} ${id} ${at}`);
}

function toOldOutbox({ requestId = '', streamId, questions, user }: TurnRecord): object {
  const at = Date.now();
  const status = streamId ? 'accepted' : 'sending';
  const asked = questions
    .filter(({ role }) => role === 'user')
    .map((message) => ({ kind: 'ask', id: message.id, at, user, message, status }));
  return { v: 1, entries: [{ kind: 'turn', id: requestId, at, user }, ...asked] };
}
