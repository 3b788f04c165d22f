import type { UIMessage } from 'ai';
import type { MessageData, Part } from 'genkit';
import { toGenkitMessage, toGenkitParts } from './to-genkit';
import type { UIPart } from './ui-parts';

// Genkit types a part as a union with one member for each field. Ours set one field, but do not say so.

/** Maps one UI part to Genkit parts. A tool part with an output gives its request and its response. */
export function mapUIPartToGenkit(part: UIPart): Part[] {
  return toGenkitParts(part) as Part[];
}

/** Maps one UI message to one Genkit message. For a history that a model accepts, use `toGenerateOptions`. */
export function mapUIMessageToGenkit(message: UIMessage): MessageData {
  return toGenkitMessage(message) as MessageData;
}
