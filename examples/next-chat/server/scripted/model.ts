import { setTimeout as sleep } from 'node:timers/promises';
import { type GenerateRequest, type GenerateResponseData, GenkitError, type Part } from 'genkit';
import { replyTo } from './script';

interface Stream {
  sendChunk(chunk: { content: Part[] }): void;
  abortSignal: AbortSignal;
}

/** A Genkit model that needs no key. It streams what the script says, at a real model's pace. */
export async function scriptedModel(
  request: GenerateRequest,
  { sendChunk, abortSignal }: Stream,
): Promise<GenerateResponseData> {
  const pause = (ms: number) => sleep(ms, undefined, { signal: abortSignal });
  const { content, failsAfter } = replyTo(request);
  await pause(200);
  for (const part of content) {
    for (const word of (part.text ?? part.reasoning)?.match(/\s*\S+/g) ?? []) {
      sendChunk({ content: [part.text ? { text: word } : { reasoning: word }] });
      await pause(25);
    }
    if (part.toolRequest) {
      sendChunk({ content: [{ toolRequest: { name: part.toolRequest.name, partial: true } }] });
      await pause(300);
      sendChunk({ content: [part] });
    }
  }
  if (failsAfter) {
    throw new GenkitError({ status: 'UNAVAILABLE', message: 'The scripted model had its outage.' });
  }

  const [inputTokens, outputTokens] = [
    tokensIn(request.messages.flatMap((message) => message.content)),
    tokensIn(content),
  ];
  return {
    message: { role: 'model', content },
    finishReason: 'stop',
    usage: { inputTokens, outputTokens, totalTokens: inputTokens + outputTokens },
  };
}

/** About four characters a token. */
function tokensIn(parts: Part[]): number {
  const texts = parts.map(
    (part) => part.text ?? part.reasoning ?? JSON.stringify(part.toolRequest ?? part.toolResponse ?? ''),
  );
  return Math.ceil(texts.join('').length / 4);
}
