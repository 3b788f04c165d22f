import type { UIMessageChunk } from 'ai';
import { isEqualJson, isString, parseJson } from '../json';
import type { Metadata, ToolRequest } from '../protocol';
import { refOfCallId } from './call-ids';
import { JsonFragments } from './json-fragments';
import { type Emit, type ResumedCall, withProviderMetadata } from './types';

/** One tool card, from its first fragment to its result. */
export class ToolCall implements ResumedCall {
  readonly id: string;
  readonly name: string;
  ref: string | undefined;
  interrupted: boolean;
  confirmation: UIMessageChunk[] | undefined;
  input: unknown;
  metadata: Metadata | undefined;
  /** Set for a provider that streams strings. */
  fragments: JsonFragments | undefined;
  /** Set while the card is `input-streaming`: the JSON that the SDK has been given. */
  #streamedJson: string | undefined;
  #isShownWhole = false;
  readonly #emit: Emit;

  constructor(emit: Emit, { id, name, ref, interrupted, confirmation }: ResumedCall) {
    this.#emit = emit;
    this.id = id;
    this.name = name;
    this.ref = ref;
    this.interrupted = interrupted;
    this.confirmation = confirmation;
  }

  get isStreaming(): boolean {
    return this.#streamedJson !== undefined;
  }

  /** Takes a streamed request: a string fragment, a growing object or the whole input. */
  stream({ input, partial }: ToolRequest): void {
    if (JsonFragments.canStartWith(input)) this.fragments ??= new JsonFragments();
    if (this.fragments && (isString(input) || input === undefined)) this.#addFragment(this.fragments, input);
    else if (partial) this.#grow(input ?? this.input);
    else this.showRunning(input ?? this.input);
  }

  /** OpenAI's plugins never mark the end of the input. */
  endInput(): void {
    if (!this.isStreaming) return;
    const text = this.fragments?.text;
    this.showRunning(text === undefined ? this.input : (parseJson(text || '{}') ?? text));
  }

  showRunning(input: unknown): void {
    if (this.#isShownWhole && isEqualJson(input, this.input)) return;
    this.showInput(input, true);
  }

  /** Without `providerExecuted`, the SDK hands the call to `onToolCall`. */
  showInput(input: unknown, providerExecuted: boolean): void {
    this.input = input;
    this.#streamedJson = undefined;
    this.#isShownWhole = true;
    this.#emit({ type: 'tool-input-available', ...this.#describe(providerExecuted), input });
  }

  /** Only a restart of the input can clear `providerExecuted` and not trigger `onToolCall`. */
  requestApproval(): void {
    const toolCallId = this.id;
    this.#emit({ type: 'tool-input-start', ...this.#describe(false) });
    this.#emit({ type: 'tool-input-delta', toolCallId, inputTextDelta: JSON.stringify(this.input) ?? '' });
    this.#emit({ type: 'tool-approval-request', toolCallId, approvalId: `approval-${toolCallId}` });
  }

  #addFragment(fragments: JsonFragments, fragment = ''): void {
    if (fragments.isComplete) return;
    fragments.add(fragment);
    if (!this.isStreaming) this.#startInput();
    this.#appendInput(fragment);
    if (fragments.isComplete) this.endInput();
  }

  #grow(input: unknown): void {
    this.input = input;
    // Without its closing marks, each JSON text is nearly always a prefix of the next.
    const json = JSON.stringify(input)?.replace(/"?[\]}]*$/, '') ?? '';
    if (this.#streamedJson === undefined || !json.startsWith(this.#streamedJson)) this.#startInput();
    this.#appendInput(json.slice(this.#streamedJson?.length));
    this.#streamedJson = json;
  }

  #startInput(): void {
    this.#streamedJson = '';
    this.#isShownWhole = false;
    this.#emit({ type: 'tool-input-start', ...this.#describe(true) });
  }

  #appendInput(inputTextDelta: string): void {
    if (inputTextDelta) this.#emit({ type: 'tool-input-delta', toolCallId: this.id, inputTextDelta });
  }

  #describe(providerExecuted: boolean) {
    const described = {
      toolCallId: this.id,
      toolName: this.name,
      providerExecuted,
      ...withProviderMetadata(this.metadata),
    };
    // Go's Gemini plugin adds the ref after the id has been chosen.
    if (this.ref !== refOfCallId(this.id)) {
      described.providerMetadata = { ...described.providerMetadata, genkitChat: { ref: this.ref ?? '' } };
    }
    return described;
  }
}
