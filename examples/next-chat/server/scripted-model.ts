import { setTimeout as sleep } from 'node:timers/promises';
import type { GenerateRequest, GenerateResponseData, Part } from 'genkit';
import { replyTo } from './script';

type Stream = { sendChunk: (chunk: { content: Part[] }) => void };

/** A Genkit model that needs no key. It streams what the script says at a real model's pace. */
export async function scriptedModel(request: GenerateRequest, { sendChunk }: Stream): Promise<GenerateResponseData> {
  await sleep(200);
  const content = replyTo(request);
  for (const { text, toolRequest } of content) {
    for (const word of text?.match(/\s*\S+/g) ?? []) {
      sendChunk({ content: [{ text: word }] });
      await sleep(25);
    }
    if (toolRequest) {
      sendChunk({ content: [{ toolRequest: { name: toolRequest.name, partial: true } }] });
      await sleep(400);
      sendChunk({ content: [{ toolRequest }] });
    }
  }
  return { message: { role: 'model', content }, finishReason: 'stop' };
}
