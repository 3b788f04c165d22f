import type { UIMessageChunk } from 'ai';
import { type Card, stampOf } from '../formats/stamp';
import type { ResumedCall } from '../formats/turn-record';
import { kindOf } from '../genkit/parts';
import type { Part, RequestPart, ResponsePart } from '../genkit/protocol';
import { fieldsOf, isRecord } from '../util/json';
import { attachmentOf } from './attachment';
import { type Emit, withProviderMetadata } from './emit';
import { isApprovalNeeded, type NeedsApproval } from './needs-approval';
import { toolSourcesOf } from './sources';
import { ToolInput } from './tool-input';

export const OUTCOME_UNKNOWN = 'The tool may have run. Its outcome is unknown.';

/** One tool part on the screen, from its request to its outcome. */
export class ToolCard {
  readonly input: ToolInput;
  /** The text of a sub-agent so far. */
  private preview = '';

  constructor(
    private readonly emit: Emit,
    readonly call: ResumedCall,
  ) {
    this.input = new ToolInput(emit, call);
  }

  /** Shows a call of a message that is whole: as an interrupt, or as the server's. */
  showRequest(needsApproval: NeedsApproval): void {
    const payload = this.input.metadata?.interrupt;
    if (!payload) {
      this.input.end();
      return;
    }
    this.call.interrupted = true;
    const interrupt = isRecord(payload) ? payload : true;
    if (isApprovalNeeded(needsApproval, { toolName: this.call.name, input: this.input.value ?? {}, interrupt })) {
      this.input.requestApproval();
    } else {
      this.input.handToClient();
    }
  }

  /** Genkit puts the result of a call that ran beside an interrupt on its request, and echoes it on the resume. */
  showPendingOutput(request: RequestPart): void {
    const { toolResponse, metadata } = stampOf(request).response ?? {};
    const output = request.metadata?.pendingOutput;
    this.showResponse({ toolResponse: { ...toolResponse, name: this.call.name, output }, metadata });
    this.call.confirmation = [];
  }

  /** The response to a call that the app has answered is only an echo. */
  showResponse(part: ResponsePart): void {
    if (this.confirm()) {
      return;
    }
    this.endInput();
    const toolCallId = this.call.id;
    const { output = null, content = [] } = part.toolResponse;
    const { card } = stampOf(part);
    if (part.metadata?.partial) {
      this.emit({ type: 'tool-output-available', toolCallId, output: this.previewOf(part), preliminary: true });
    } else if (card && card.state !== 'output-available') {
      this.emit(outcomeChunkOf(toolCallId, card));
    } else {
      this.emit({ type: 'tool-output-available', toolCallId, output, ...withProviderMetadata(part.metadata) });
      for (const media of content.filter(isMedia)) {
        this.emit(attachmentOf(media));
      }
      for (const source of toolSourcesOf(part, toolCallId)) {
        this.emit(source);
      }
    }
  }

  /** Shows that the server has taken the app's answer. False if the call waits for a result of the server's. */
  confirm(): boolean {
    for (const chunk of this.call.confirmation ?? []) {
      this.emit(chunk);
    }
    return this.call.confirmation !== undefined;
  }

  endInput(): void {
    if (this.input.isStreaming) {
      this.input.end();
    }
  }

  /** Fails a call that is still streaming or running. An interrupted one was being restarted. */
  abandon(errorText: string): void {
    const { id: toolCallId, confirmation, interrupted } = this.call;
    if (confirmation) {
      return;
    }
    this.endInput();
    this.emit({ type: 'tool-output-error', toolCallId, errorText: interrupted ? OUTCOME_UNKNOWN : errorText });
  }

  private previewOf(part: ResponsePart): unknown {
    const { output = null } = part.toolResponse;
    if (!stampOf(part).isDelta) {
      return output;
    }
    this.preview += fieldsOf(output).response ?? '';
    return { response: this.preview };
  }
}

function isMedia(part: Part): boolean {
  return kindOf(part) === 'attachment' && part.media !== undefined;
}

/** The chunk that gives a tool part this outcome. */
export function outcomeChunkOf(
  toolCallId: string,
  { state, output, errorText = OUTCOME_UNKNOWN }: Card,
): UIMessageChunk {
  if (state === 'output-denied') {
    return { type: 'tool-output-denied', toolCallId };
  }
  if (state === 'output-available') {
    return { type: 'tool-output-available', toolCallId, output };
  }
  return { type: 'tool-output-error', toolCallId, errorText };
}
