import { isString, parseJson } from '../json';
import type { AgentChunk } from '../protocol';

const TOKEN_FRAME = /^{"message":{"modelChunk":{"role":"model","index":(\d+),"content":\[{"text":(".*")}]}}}$/;

/** More tokens than this in one read are a backlog, and not live typing. */
const LIVE_TOKENS = 4;

/**
 * A replay is thousands of frames that each hold one token. Parsing the four objects around every token,
 * and translating each on its own, took most of its time, so a run of them becomes one chunk.
 */
export function createTokenRun(onChunk: (chunk: AgentChunk) => void) {
  let texts: string[] = [];
  let index: string | undefined;

  /** False for any other frame. */
  function add(frame: string): boolean {
    const match = TOKEN_FRAME.exec(frame);
    const text = match && parseJson(`${match[2]}`);
    if (match?.[1] !== index || !isString(text)) flush();
    index = match?.[1];
    return isString(text) && texts.push(text) > 0;
  }

  function flush(): void {
    const content = (texts.length > LIVE_TOKENS ? [texts.join('')] : texts).map((text) => ({ text }));
    texts = [];
    if (content.length) onChunk({ modelChunk: { index: Number(index), content } });
  }

  return { add, flush };
}
