import { googleAI } from '@genkit-ai/google-genai';
import { genkit } from 'genkit/beta';
import { scriptedModel } from './scripted/model';

export const isScripted = !process.env.GEMINI_API_KEY;

export const ai = genkit({ plugins: isScripted ? [] : [googleAI()] });

export const model = isScripted
  ? ai.defineModel(
      { name: 'scripted', apiVersion: 'v2', supports: { tools: true, multiturn: true, systemRole: true, media: true } },
      scriptedModel,
    )
  : googleAI.model('gemini-flash-latest');
