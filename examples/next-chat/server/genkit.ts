import { googleAI } from '@genkit-ai/google-genai';
import { genkit, InMemoryStreamManager } from 'genkit/beta';
import { scriptedModel } from './scripted-model';

export const isScripted = !process.env.GEMINI_API_KEY;

export const ai = genkit({ plugins: isScripted ? [] : [googleAI()] });

export const model = isScripted
  ? ai.defineModel(
      { name: 'scripted', apiVersion: 'v2', supports: { tools: true, multiturn: true, systemRole: true } },
      scriptedModel,
    )
  : googleAI.model('gemini-flash-latest');

declare global {
  var chatStreams: InMemoryStreamManager | undefined;
}

// Next.js can load this module more than once in a process.
globalThis.chatStreams ??= new InMemoryStreamManager();
export const streamManager = globalThis.chatStreams;
