// What a turn sends to its clients: the agent's chunks once they have passed its `clientTransform`, and our own events.

import { setImmediate } from 'node:timers/promises';
import { findGrowth } from '../../formats/artifact-growth';
import type { ChatEvent } from '../../formats/chat-wire';
import { isRequest } from '../../genkit/parts';
import type { AgentChunk, Artifact, Message, ModelChunk } from '../../genkit/protocol';
import { copyAsJson } from '../../util/json';
import { ignore } from '../../util/waiting';
import { GrowingContent } from './growing-content';
import type { Job } from './job';

/** Marks the chunk that takes an attempt back. */
export const DISCARD = 'genkitChatDiscard';

export interface Sink {
  add(chunk: AgentChunk): void;
  holdUntil(work: Promise<unknown>): void;
}

export class TurnStream {
  readonly lastMessage = new SentMessage();
  /** Resolves once nothing is held back. */
  sending: Promise<void> | undefined;
  private held: { kind: 'chunk' | 'event'; send(): void }[] = [];
  /** The latest of each name, and whether Genkit's own client has it whole. */
  private readonly artifacts = new Map<string | undefined, { artifact: Artifact; isWhole: boolean }>();
  private hasEnded = false;

  constructor(
    private readonly feed: Sink,
    private readonly job: Job,
  ) {}

  /** Takes a chunk from the agent. Its `turnEnd` names a snapshot that was never stored. */
  add({ modelChunk, customPatch, artifact: given }: AgentChunk): void {
    const artifact = given && !this.hasEnded ? this.unlessGrown(copyAsJson(given)) : undefined;
    if (this.hasEnded || !(modelChunk ?? customPatch ?? artifact)) {
      return;
    }
    const chunk = (modelChunk && eventFor(modelChunk, this.job)) ?? { modelChunk, customPatch, artifact };
    this.lastMessage.add(chunk);
    this.feed.add(chunk);
  }

  /**
   * Keeps an event in its place among the model's chunks. Those take a moment to pass through the agent, where
   * `clientTransform` may drop any, so it waits for the earlier ones and holds the later ones back.
   */
  addEvent(genkitChat: ChatEvent, onSend: () => void = ignore): void {
    const send = () => {
      if (!this.hasEnded) {
        onSend();
        this.feed.add({ genkitChat });
      }
    };
    this.held.push({ kind: 'event', send });
    this.sending ??= this.sendHeld();
  }

  /** `send` hands a chunk to the agent. */
  inOrder(send: () => void): void {
    if (this.sending) {
      this.held.push({ kind: 'chunk', send });
    } else {
      send();
    }
  }

  /** Genkit's own client knows nothing of growth, so it gets each grown artifact once more. */
  end(): void {
    for (const { artifact, isWhole } of this.artifacts.values()) {
      if (!isWhole) {
        this.feed.add({ artifact });
      }
    }
    this.hasEnded = true;
  }

  private async sendHeld(): Promise<void> {
    let last = 'chunk';
    // The list grows while this waits.
    for (const { kind, send } of this.held) {
      if (kind === 'event' && last === 'chunk') {
        await setImmediate();
      }
      send();
      last = kind;
    }
    this.held = [];
    this.sending = undefined;
  }

  /** Sends what an artifact has gained, or else gives it back to be sent whole. */
  private unlessGrown(artifact: Artifact): Artifact | undefined {
    const before = this.artifacts.get(artifact.name)?.artifact;
    const grownArtifact = before && findGrowth(before, artifact);
    this.artifacts.set(artifact.name, { artifact, isWhole: !grownArtifact });
    if (grownArtifact) {
      this.feed.add({ genkitChat: { grownArtifact } });
    }
    return grownArtifact ? undefined : artifact;
  }
}

/** The last model message as the client got it. Built from the chunks, it cannot hold what `clientTransform` hid. */
class SentMessage {
  private content = new GrowingContent();
  private index: number | undefined;

  add({ modelChunk, genkitChat }: AgentChunk): void {
    const { role = 'model', index, content = [] } = modelChunk ?? {};
    const beginsAnother = modelChunk && role === 'model' && index !== this.index;
    const hasResults = content.some(({ toolResponse, metadata }) => toolResponse && !metadata?.partial);
    if (beginsAnother || hasResults || genkitChat) {
      this.content = new GrowingContent();
    }
    if (beginsAnother) {
      this.index = index;
    }
    // The agent announces interrupts in a tool chunk.
    for (const part of role === 'model' ? content : content.filter(isRequest)) {
      this.content.add(part);
    }
  }

  message(): Message {
    return { role: 'model', content: this.content.parts };
  }
}

/** What the stream says beyond Genkit's chunks travels as a model chunk, to keep its place and pass `clientTransform`. */
function eventFor({ role, index, content = [], custom }: ModelChunk, job: Job): { genkitChat: ChatEvent } | undefined {
  if (custom === DISCARD) {
    return { genkitChat: { discardsAttempt: true } };
  }
  // As a plain chunk, a result for a call that has ended would make a second card.
  const isLate = job.isRerun && role === 'tool' && index === job.state.messages?.length;
  return isLate ? { genkitChat: { lateResults: content.filter(({ metadata }) => !metadata?.partial) } } : undefined;
}
