import type { ProviderMetadata } from 'ai';
import { noteOn } from '../formats/call-note';
import { readStamp } from '../formats/stamp';
import type { Metadata, RequestPart } from '../genkit/protocol';
import { MAX_DEPTH, nestedTooDeeply, parseWireJson } from '../genkit/wire-json';
import { isEqualJson, isString } from '../util/json';
import { type Emit, withProviderMetadata } from './chunks';

/** Up to this length, every piece of an input is shown as it comes. */
const SMALL_INPUT_LENGTH = 1000;
/** The SDK parses the whole input again for each delta. Waiting until it has grown by a share keeps that linear. */
const MIN_GROWTH = 1 / 4;

/** Without `providerExecuted`, the SDK hands a call to `onToolCall`. */
type Runner = { providerExecuted: boolean };
const SERVER: Runner = { providerExecuted: true };
const CLIENT: Runner = { providerExecuted: false };

/** What the screen has of the input. */
type Shown =
  { kind: 'nothing' } | { kind: 'growing-object' | 'fragments'; text: InputText } | { kind: 'whole'; chunk: object };

/** The request side of one tool part: from its first delta to its whole input. */
export class ToolInput {
  value: unknown;
  metadata: Metadata | undefined;
  private shown: Shown = { kind: 'nothing' };

  constructor(
    private readonly emit: Emit,
    private readonly call: { id: string; name: string; ref?: string },
  ) {}

  get isStreaming(): boolean {
    return 'text' in this.shown;
  }

  /** Takes a streamed request: a string fragment, a growing object or the whole input. */
  stream(part: RequestPart): void {
    const { input, partial } = part.toolRequest;
    const mayBeFragment = !readStamp(part).isTextInput;
    this.addMetadata(part);
    if (this.shown.kind === 'whole' && isBlank(input)) {
      return;
    }
    if (mayBeFragment && this.shown.kind !== 'fragments' && isFirstFragment(input)) {
      this.start('fragments');
    }
    const fragment = input ?? '';
    if (this.shown.kind === 'fragments' && isString(fragment)) {
      this.addFragment(this.shown.text, fragment);
      return;
    }
    this.value = input === undefined ? this.value : input;
    if (partial) {
      this.grow();
    } else {
      this.showWhole(SERVER);
    }
  }

  /** Takes the request from the whole message, and shows nothing yet. */
  complete(part: RequestPart): void {
    this.addMetadata(part);
    this.value = part.toolRequest.input;
    if (this.shown.kind === 'fragments') {
      this.shown = { kind: 'growing-object', text: this.shown.text };
    }
  }

  /** Shows the call as one that the server runs. OpenAI's plugins never mark the end of the input themselves. */
  end(): void {
    if (this.shown.kind === 'fragments') {
      const { json } = this.shown.text;
      this.value = parseWireJson(json || '{}') ?? json;
    }
    this.showWhole(SERVER);
  }

  handToClient(): void {
    this.showWhole(CLIENT);
  }

  /** Only a new start can clear `providerExecuted` and not trigger `onToolCall`. */
  requestApproval(): void {
    const toolCallId = this.call.id;
    const chunk = { type: 'tool-input-start', ...this.describe(CLIENT), ...this.providerMetadata() } as const;
    this.emit(chunk);
    this.showDelta(JSON.stringify(this.value ?? {}));
    this.emit({ type: 'tool-approval-request', toolCallId, approvalId: toolCallId });
    this.shown = { kind: 'whole', chunk };
  }

  private addFragment(text: InputText, fragment: string): void {
    // First, so that a fragment that nests too deeply reaches neither the SDK nor `end`.
    const isClosed = text.isClosedBy(fragment);
    this.showDelta(text.append(fragment));
    if (isClosed) {
      this.showDelta(text.takeUnsent());
      this.end();
    }
  }

  private grow(): void {
    const json = toOpenJson(this.value ?? {});
    const { shown } = this;
    if (shown.kind === 'growing-object' && json.startsWith(shown.text.json)) {
      this.showDelta(shown.text.append(json.slice(shown.text.json.length)));
    } else if (shown.kind !== 'growing-object' || shown.text.isDueAt(json.length)) {
      this.showDelta(this.start('growing-object').append(json));
    }
  }

  private start(kind: 'growing-object' | 'fragments'): InputText {
    const text = new InputText();
    this.shown = { kind, text };
    this.emit({ type: 'tool-input-start', ...this.describe(SERVER), ...withProviderMetadata(this.metadata) });
    return text;
  }

  private showDelta(inputTextDelta: string): void {
    if (inputTextDelta) {
      this.emit({ type: 'tool-input-delta', toolCallId: this.call.id, inputTextDelta });
    }
  }

  private showWhole(runner: Runner): void {
    const described = this.describe(runner);
    // AI Elements cannot render a call without an input.
    const chunk = {
      type: 'tool-input-available',
      ...described,
      input: this.value ?? {},
      ...this.providerMetadata(),
    } as const;
    if (this.shown.kind === 'nothing') {
      this.emit({ type: 'tool-input-start', ...described });
    }
    if (this.shown.kind !== 'whole' || !isEqualJson(this.shown.chunk, chunk)) {
      this.emit(chunk);
    }
    this.shown = { kind: 'whole', chunk };
  }

  private describe(runner: Runner) {
    return { toolCallId: this.call.id, toolName: this.call.name, ...runner };
  }

  private providerMetadata(): { providerMetadata?: ProviderMetadata } {
    const note = noteOn(this.call.id, { ref: this.call.ref, input: this.value });
    const { providerMetadata } = withProviderMetadata(this.metadata);
    if (note) {
      return { providerMetadata: { ...providerMetadata, genkitChat: note } };
    }
    return providerMetadata ? { providerMetadata } : {};
  }

  private addMetadata({ metadata = {} }: RequestPart): void {
    // A stored interrupt that has been answered gets the metadata that it had on the screen.
    const { resolvedInterrupt, pendingOutput: _, genkitChat: __, ...added } = metadata;
    if (resolvedInterrupt) {
      added.interrupt = resolvedInterrupt;
    }
    if (Object.keys(added).length > 0) {
      this.metadata = { ...this.metadata, ...added };
    }
  }
}

/** Whether a streamed request holds no input, as those do that follow the last fragment. */
export function isBlank(input: unknown): boolean {
  return input === undefined || (isString(input) && !input.trim());
}

/** The JSON of a tool's input while it streams. */
class InputText {
  json = '';
  private unsent = '';
  private readonly scan = { depth: 0, isInString: false, isEscaped: false };

  /** Gives the delta to show now, which is empty while a large input has grown too little. */
  append(piece: string): string {
    this.json += piece;
    this.unsent += piece;
    return this.isDueAt(this.json.length) ? this.takeUnsent() : '';
  }

  /** Whether an input of this length is worth showing, after what has been shown. */
  isDueAt(length: number): boolean {
    const shownLength = this.json.length - this.unsent.length;
    return length <= SMALL_INPUT_LENGTH || length - shownLength >= length * MIN_GROWTH;
  }

  takeUnsent(): string {
    const { unsent } = this;
    this.unsent = '';
    return unsent;
  }

  /** Whether this fragment closes the object. It does not read the earlier ones again. Throws on deep nesting. */
  isClosedBy(fragment: string): boolean {
    const { scan } = this;
    for (const char of fragment) {
      if (scan.isEscaped) {
        scan.isEscaped = false;
      } else if (char === '"') {
        scan.isInString = !scan.isInString;
      } else if (scan.isInString) {
        scan.isEscaped = char === '\\';
      } else if ('{['.includes(char) && ++scan.depth > MAX_DEPTH) {
        throw nestedTooDeeply();
      } else if ('}]'.includes(char) && --scan.depth === 0) {
        return true;
      }
    }
    return false;
  }
}

/** Go and Python stream a tool's input as pieces of JSON. In JS, a string is the whole input of a tool that takes one. */
function isFirstFragment(input: unknown): boolean {
  return isString(input) && /^\s*(\{|$)/.test(input);
}

/** Without its closing marks, the JSON of a growing object is nearly always a prefix of the next. */
function toOpenJson(input: unknown): string {
  const json = JSON.stringify(input);
  let end = json.length;
  while (json[end - 1] === ']' || json[end - 1] === '}') {
    end--;
  }
  return json.slice(0, json[end - 1] === '"' ? end - 1 : end);
}
