import type { Part } from '../../../genkit/protocol';

export type MediaPart = Part & { media: NonNullable<Part['media']> };

/** The files among these parts, those in a tool's result included. */
export function mediaIn(parts: Part[]): MediaPart[] {
  return parts.flatMap((part) => (isMedia(part) ? part : mediaIn(part.toolResponse?.content ?? [])));
}

export function hasMedia(parts: Part[] | undefined): boolean {
  return parts?.some((part) => isMedia(part) || hasMedia(part.toolResponse?.content)) ?? false;
}

/** The same list if it holds no file. */
export function mapMedia<Each extends Part>(parts: Each[], change: (part: MediaPart) => Part): Each[] {
  if (!hasMedia(parts)) {
    return parts;
  }
  const changed = parts.map((part) => {
    const { toolResponse } = part;
    if (toolResponse?.content) {
      return { ...part, toolResponse: { ...toolResponse, content: mapMedia(toolResponse.content, change) } };
    }
    return isMedia(part) ? change(part) : part;
  });
  // A request or a response stays one.
  return changed as Each[];
}

export function withUrl(part: MediaPart, url: string): Part {
  return { ...part, media: { ...part.media, url } };
}

function isMedia(part: Part): part is MediaPart {
  return typeof part.media?.url === 'string';
}
