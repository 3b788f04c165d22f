import { type GenkitChatError, toChatError } from '../genkit-chat-error';
import { changeBetween } from '../messages/client-state';
import { openingOf } from '../messages/continuation';
import { turnStampOf } from '../messages/stamp';
import type { AgentChunk } from '../protocol';
import { applyPatch } from '../translate/apply-patch';
import { createChunkStream } from '../translate/chunk-stream';
import { createTranslator } from '../translate/translator';
import type { Outcome } from '../wire/agent-client';
import type { GenkitChatTransportConfig } from './config';
import type { TurnRecord } from './turn-record';
import type { TurnSlot } from './turn-slot';

const READ_AHEAD = 10_000;

/** Who streams each chat's turn in this page. Apps build a transport on every render, so it cannot live there. */
const readers = new Map<string, AbortController>();

export type LiveTurn = ReturnType<typeof createLiveTurn>;

/** One turn on its way to the screen. It ends exactly once, and keeps the record in `storage` up to date. */
export function createLiveTurn(
  { needsApproval, onError }: GenkitChatTransportConfig,
  slot: TurnSlot,
  abortSignal?: AbortSignal,
) {
  const reader = new AbortController();
  const { signal } = reader;
  const { key } = slot;
  const { stream, emit } = createChunkStream(abort, READ_AHEAD);
  // Until there is a turn to show, this one reports what goes wrong.
  let translator = createTranslator(emit, { answerId: '', takenIds: new Set() });
  let record: TurnRecord | undefined;
  let custom: unknown;
  // Until the server accepts the request, its restarts can be sent again.
  let canRestart = true;
  let isEnded = false;

  signal.addEventListener('abort', () => {
    isEnded = true;
    translator.cancel();
    // StrictMode aborts a resume and starts the next in the same tick, and that one needs the record.
    queueMicrotask(end);
  });
  abortSignal?.addEventListener('abort', abort);
  if (abortSignal?.aborted) abort();

  function abort(): void {
    if (!isEnded) reader.abort();
  }

  /** Only the latest reader of a chat may change its record. */
  function ownsSlot(): boolean {
    return readers.get(key) === reader;
  }

  /** `retell` is for a continuation that the SDK starts from an empty message. */
  function start(turn: TurnRecord, retell: boolean): void {
    const isReplay = !!turn.streamId;
    const opening = turn.continued && openingOf(turn.continued, retell);
    translator = createTranslator(emit, {
      ...turn,
      takenIds: new Set(turn.takenIds),
      needsApproval,
      opening,
      isReplay,
    });
    // Two readers of one stream would both run its client tools.
    if (isReplay) readers.get(key)?.abort();
    readers.set(key, reader);
    // A retold card has lost its approval.
    canRestart = !retell;
    record = turn;
    update({});
  }

  function update(fields: Partial<TurnRecord>): void {
    record &&= { ...record, ...fields };
    if (ownsSlot()) slot.set(record);
  }

  function onOpen(streamId: string | undefined): void {
    canRestart = false;
    if (streamId) update({ streamId });
  }

  function onChunk({ modelChunk, customPatch, artifact }: AgentChunk): void {
    // The responses that a typed message rode in are echoed, but belong to the answer before this one.
    const isEcho = modelChunk?.role === 'tool' && turnStampOf(modelChunk);
    if (modelChunk && !isEcho) translator.steps.addChunk(modelChunk);
    if (customPatch) {
      custom = applyPatch(custom, customPatch);
      translator.signal({ type: 'data-custom', data: custom, transient: true });
    }
    if (artifact) translator.signal({ type: 'data-artifact', data: artifact, transient: true });
  }

  /** Ends the turn with whatever `exchange` comes to. Never rejects. */
  async function run(exchange: () => Promise<Outcome>): Promise<void> {
    try {
      signal.throwIfAborted();
      const { result, error } = await exchange();
      if (error) return fail(error);
      if (isEnded || result.finishReason === 'aborted') return abort();
      translator.finish(result, result.state && { change: changeBetween(record?.stateBefore ?? {}, result.state) });
      end();
    } catch (error) {
      // The server has not had its last word, so `resumeStream` may still get the rest.
      fail(toChatError(error), !!record?.streamId);
    }
  }

  function fail(error: GenkitChatError, keepRecord?: boolean): void {
    if (isEnded) return;
    end(keepRecord);
    // A gateway that gives up may have passed the request on.
    translator.cancel(error.message, canRestart && error.httpStatus !== 502 && error.httpStatus !== 504);
    // A handler that throws must not replace the error that it was told of.
    (async () => onError?.(error))().catch(() => {});
  }

  function end(keepRecord?: boolean): void {
    isEnded = true;
    abortSignal?.removeEventListener('abort', abort);
    if (!ownsSlot()) return;
    readers.delete(key);
    if (!keepRecord) slot.set();
  }

  return { stream, signal, start, update, onOpen, onChunk, run, end };
}
