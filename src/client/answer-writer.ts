import type { UIMessage } from 'ai';
import { type AnswerMetadata, type AnswerReport, fingerprint, readAnswerMetadata } from '../formats/answer-metadata';
import { applyGrowth } from '../formats/artifact-growth';
import type { ChatEvent } from '../formats/chat-wire';
import { readTurnStamp } from '../formats/stamp';
import type { TurnRecord } from '../formats/turn-record';
import { applyPatch } from '../genkit/apply-patch';
import { queueCalls } from '../genkit/call-queue';
import { isResponse } from '../genkit/parts';
import type { AgentChunk, AgentResult, Artifact, Part, SessionState } from '../genkit/protocol';
import { findOpenCalls } from '../history/call-answers';
import { changeBetween } from '../history/client-state';
import { toRunningChunks, toTranslatorOptions } from '../history/continuation';
import { identityOf, isToolPart } from '../history/ui-parts';
import type { Emit } from '../translate/chunks';
import type { NeedsApproval } from '../translate/needs-approval';
import { ToolCard } from '../translate/tool-card';
import { Translator } from '../translate/translator';

interface AnswerOptions {
  needsApproval: NeedsApproval | undefined;
  startsEmpty: boolean;
  isReplay: boolean;
}

/** Writes an agent's chunks and result as UI chunks: the answer, and beside it the custom state and the artifacts. */
export class AnswerWriter {
  readonly translator: Translator;
  private custom: unknown;
  /** The latest of each name. One without a name stands under its fingerprint. */
  private readonly deliveredArtifacts = new Map<string, Artifact>();

  constructor(
    private readonly emit: Emit,
    private readonly record: TurnRecord,
    { needsApproval, startsEmpty, isReplay }: AnswerOptions,
  ) {
    this.translator = new Translator(emit, {
      ...toTranslatorOptions(record, { startsEmpty }),
      needsApproval,
      isReplay,
    });
  }

  addChunk({ modelChunk, customPatch, artifact }: AgentChunk): void {
    // The responses that a typed message rode in are echoed, but belong to the answer before this one.
    const isEcho = modelChunk?.role === 'tool' && readTurnStamp(modelChunk);
    if (modelChunk && !isEcho) {
      this.translator.steps.addChunk(modelChunk);
    }
    if (customPatch) {
      this.custom = applyPatch(this.custom, customPatch);
      this.translator.emitBeside({ type: 'data-custom', data: this.custom, transient: true });
    }
    if (artifact) {
      this.deliver(artifact);
    }
  }

  /** Takes what the chat server adds to an answer beside Genkit's chunks. */
  addEvent({ written, placed, grownArtifact, lateResults }: ChatEvent): void {
    const { translator } = this;
    if (written && 'transient' in written) {
      translator.emitBeside(written);
    } else if (written) {
      translator.steps.addWritten(written);
    }
    if (placed) {
      translator.steps.expectWritten(placed.role, placed.written);
    }
    const before = grownArtifact && this.deliveredArtifacts.get(grownArtifact.name);
    if (grownArtifact && before) {
      this.deliver(applyGrowth(before, grownArtifact));
    }
    if (lateResults) {
      this.showLateResults(lateResults);
    }
  }

  /** From here on the chat server keeps the answer, and its calls are no longer open. */
  markStored({ snapshotId, version }: NonNullable<ChatEvent['stored']>): void {
    const before = this.record.continued ? readAnswerMetadata(this.record.continued) : {};
    this.translator.addMetadata({
      chatServer: true,
      finished: false,
      snapshotId,
      open: [],
      restarting: [],
      ...(version && { version }),
      ...(before.stopped && { stopped: false }),
      ...(before.steered && { steered: false }),
      ...(before.error && { error: null }),
      ...(before.errorReason && { errorReason: null }),
      ...(before.finishReason && { finishReason: null }),
    });
  }

  /** `stateBefore` is what the change of an agent without a store is measured from. */
  finish(result: AgentResult, report: AnswerReport | undefined, stateBefore: SessionState = {}): void {
    // A custom agent may give its artifacts only here. Any other repeats all that the session has.
    const known = new Set([...(this.record.knownArtifacts ?? []), ...this.listFingerprints()]);
    for (const artifact of result.artifacts ?? []) {
      if (!known.has(fingerprint(artifact))) {
        this.deliver(artifact);
      }
    }
    const change = result.state && { change: changeBetween(stateBefore, result.state) };
    this.translator.finish(result, { ...report, ...change, ...this.artifactsMetadata() });
  }

  /** The server has run a call again whose outcome was unknown. */
  private showLateResults(results: Part[]): void {
    const cards = (this.record.continued?.parts ?? [])
      .filter(isToolPart)
      .filter(({ state }) => state !== 'output-available');
    const waiting = queueCalls(cards, identityOf);
    this.translator.show();
    for (const result of results.filter(isResponse)) {
      const card = waiting.take(result.toolResponse);
      if (card) {
        new ToolCard(this.emit, { id: card.toolCallId, ...identityOf(card) }).showResponse(result);
      }
    }
  }

  /** Takes back the outputs that the app gave, which the server has refused as out of date. */
  withdrawOutputs(answer: UIMessage): void {
    const answered = findOpenCalls(answer).filter(
      ({ part, interrupted }) => interrupted && part.state.startsWith('output-'),
    );
    for (const chunk of answered.flatMap(({ part }) => toRunningChunks(part))) {
      this.emit(chunk);
    }
  }

  private deliver(artifact: Artifact): void {
    this.deliveredArtifacts.set(artifact.name ?? fingerprint(artifact), artifact);
    this.translator.emitBeside({ type: 'data-artifact', data: artifact, transient: true });
  }

  private artifactsMetadata(): AnswerMetadata {
    if (this.deliveredArtifacts.size === 0) {
      return {};
    }
    const earlier = this.record.continued && readAnswerMetadata(this.record.continued).artifacts;
    return { artifacts: [...(earlier ?? []), ...this.listFingerprints()] };
  }

  private listFingerprints(): string[] {
    return [...this.deliveredArtifacts.values()].map(fingerprint);
  }
}
