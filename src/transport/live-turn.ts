import type { UIMessageChunk } from 'ai';
import { type GenkitChatError, toChatError } from '../genkit-chat-error';
import { changeBetween } from '../messages/client-state';
import { openingOf } from '../messages/continuation';
import { turnStampOf } from '../messages/stamp';
import type { AgentChunk } from '../protocol';
import { applyPatch } from '../translate/apply-patch';
import { createChunkStream } from '../translate/chunk-stream';
import { Translator } from '../translate/translator';
import type { Emit } from '../translate/types';
import type { Outcome, StreamListener } from '../wire/agent-client';
import type { GenkitChatTransportConfig } from './config';
import type { TurnRecord } from './turn-record';
import type { TurnSlot } from './turn-slot';

/** One turn on its way to the screen. It ends exactly once, and keeps the record in `storage` up to date. */
export class LiveTurn implements StreamListener {
  readonly stream: ReadableStream<UIMessageChunk>;
  readonly #stop = new AbortController();
  readonly signal = this.#stop.signal;
  readonly #emit: Emit;
  readonly #config: GenkitChatTransportConfig;
  readonly #slot: TurnSlot;
  readonly #abortSignal: AbortSignal | undefined;
  #translator: Translator;
  #record: TurnRecord | undefined;
  #custom: unknown;
  #wasAccepted = false;
  #isEnded = false;

  constructor(config: GenkitChatTransportConfig, slot: TurnSlot, abortSignal: AbortSignal | undefined) {
    const { stream, emit } = createChunkStream(this.#abort);
    this.stream = stream;
    this.#emit = emit;
    this.#config = config;
    this.#slot = slot;
    this.#abortSignal = abortSignal;
    // Reports what goes wrong before there is a turn to show.
    this.#translator = new Translator(emit, { messageId: '', takenIds: new Set() });
    this.signal.addEventListener('abort', () => this.#onAbort());
    abortSignal?.addEventListener('abort', this.#abort);
    if (abortSignal?.aborted) this.#abort();
  }

  /** Begins a turn that is about to be posted. `retell` is for a continuation that the SDK starts from nothing. */
  begin(record: TurnRecord, retell: boolean): void {
    this.#show(record, retell, false);
    this.#slot.claim(this.#stop);
    this.#slot.save(this.#stop, record);
    if (record.continued) this.#translator.open();
  }

  /** Takes a turn over from storage, and from whoever in this page still reads it. */
  resume(record: TurnRecord): void {
    this.#show(record, true, true);
    this.#slot.claim(this.#stop)?.abort();
  }

  update(fields: Partial<TurnRecord>): void {
    if (!this.#record) return;
    this.#record = { ...this.#record, ...fields };
    this.#slot.save(this.#stop, this.#record);
  }

  onOpen(streamId: string | undefined): void {
    this.#wasAccepted = true;
    if (streamId !== this.#record?.streamId) this.update({ streamId });
  }

  onChunk({ modelChunk, customPatch, artifact }: AgentChunk): void {
    // The responses that a typed message rode in are echoed, but belong to the answer before this one.
    const isEcho = modelChunk?.role === 'tool' && turnStampOf({ role: 'tool', content: modelChunk.content ?? [] });
    if (modelChunk && !isEcho) this.#translator.steps.addChunk(modelChunk);
    if (customPatch) {
      this.#custom = applyPatch(this.#custom, customPatch);
      this.#translator.addTransient('data-custom', this.#custom);
    }
    if (artifact) this.#translator.addTransient('data-artifact', artifact);
  }

  /** Ends the turn with whatever `exchange` comes to. Never rejects. */
  async settle(exchange: () => Promise<Outcome>): Promise<void> {
    try {
      this.signal.throwIfAborted();
      const { result, error } = await exchange();
      if (this.#isEnded) return;
      if (error) return this.#fail(error, false);
      if (result.finishReason === 'aborted') return this.#abort();
      const change = result.state && changeBetween(this.#record?.stateBefore ?? {}, result.state);
      this.#translator.finish(result, change && { change });
      this.end(false);
    } catch (error) {
      // The server has not had its last word, so `resumeStream` may still get the rest.
      this.#fail(toChatError(error), !!this.#record?.streamId);
    }
  }

  end(keepRecord: boolean): void {
    this.#isEnded = true;
    this.#abortSignal?.removeEventListener('abort', this.#abort);
    this.#slot.release(this.#stop, keepRecord);
  }

  readonly #abort = (): void => {
    if (!this.#isEnded) this.#stop.abort();
  };

  #onAbort(): void {
    this.#isEnded = true;
    this.#translator.abort();
    // StrictMode aborts a resume and starts the next in the same tick, and that one needs the record.
    queueMicrotask(() => this.end(false));
  }

  #fail(error: GenkitChatError, keepRecord: boolean): void {
    if (this.#isEnded) return;
    this.end(keepRecord);
    this.#translator.fail(error.message, this.#wasAccepted);
    // A handler that throws must not replace the error that it was told of.
    (async () => this.#config.onError?.(error))().catch(() => {});
  }

  #show(record: TurnRecord, retell: boolean, isReplay: boolean): void {
    this.#record = record;
    this.#translator = new Translator(this.#emit, {
      messageId: record.answerId,
      takenIds: new Set(record.takenIds),
      needsApproval: this.#config.needsApproval,
      isReplay,
      resumed: record.resumed,
      opening: record.continued && openingOf(record.continued, retell),
    });
  }
}
