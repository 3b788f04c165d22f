import { isString } from '../util/json';
import type { AgentChunk } from './protocol';

/** More tokens than this in one read are a backlog, and not live typing. */
const MAX_UNMERGED_TOKENS = 4;

/**
 * A replay is thousands of chunks that each hold one token. Checking and translating each on its own takes longer than
 * parsing it, so those that come in a row and in one read go on as one chunk.
 */
export class TokenMerger {
  private tokens: string[] = [];
  private index: number | undefined;

  constructor(private readonly onChunk: (chunk: AgentChunk) => void) {}

  /** Takes a chunk that no schema has checked yet. Gives false if it holds anything but a piece of the model's text. */
  add(chunk: AgentChunk): boolean {
    const token = readLoneText(chunk);
    if (!isString(token)) {
      return false;
    }
    const index = chunk.modelChunk?.index ?? undefined;
    if (index !== this.index) {
      this.flush();
    }
    this.index = index;
    this.tokens.push(token);
    return true;
  }

  flush(): void {
    const { tokens, index } = this;
    if (tokens.length === 0) {
      return;
    }
    this.tokens = [];
    const texts = tokens.length > MAX_UNMERGED_TOKENS ? [tokens.join('')] : tokens;
    this.onChunk({ modelChunk: { index, content: texts.map((text) => ({ text })) } });
  }
}

function readLoneText({ modelChunk, customPatch, artifact, genkitChat }: AgentChunk): unknown {
  if (modelChunk?.role !== 'model' || modelChunk.content?.length !== 1) {
    return undefined;
  }
  const part = modelChunk.content[0];
  const other = customPatch ?? artifact ?? genkitChat ?? part?.metadata ?? part?.toolRequest ?? part?.toolResponse;
  return other ? undefined : part?.text;
}
