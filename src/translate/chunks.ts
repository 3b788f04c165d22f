import type { FileUIPart, ProviderMetadata, UIMessageChunk } from 'ai';
import { readStamp } from '../formats/stamp';
import type { Metadata, Part } from '../genkit/protocol';
import { fieldsOf, isString, recordsIn } from '../util/json';

export type Emit = (chunk: UIMessageChunk) => void;

export function withProviderMetadata(metadata: Metadata | undefined): { providerMetadata?: ProviderMetadata } {
  // Genkit's metadata is JSON, which is all that the SDK's type asks.
  return metadata ? { providerMetadata: { genkit: metadata } as ProviderMetadata } : {};
}

/** A chunk that only `ai` 7 has. The chat of `ai` 6 skips it. */
export function sinceAi7(chunk: {
  type: 'reset-step' | 'tool-approval-response';
  [field: string]: unknown;
}): UIMessageChunk {
  // Our types are those of `ai` 6, since they fit both majors.
  return chunk as unknown as UIMessageChunk;
}

/** Content that is neither text nor a tool call has the same shape as a UI part and as a chunk. */
export function toAttachment(part: Part): FileUIPart | { type: 'data-genkit'; data: Part } {
  if (!part.media) {
    return { type: 'data-genkit', data: part };
  }
  const { url, contentType } = part.media;
  const typeInUrl = /^data:([^;,]+)/.exec(url)?.[1];
  return { type: 'file', url, mediaType: contentType || typeInUrl || 'application/octet-stream' };
}

/** The same, with the name that the chat server has noted. Reading that takes all of the stamp's schema into a bundle. */
export function toNamedAttachment(part: Part): ReturnType<typeof toAttachment> {
  const { filename } = readStamp(part);
  return { ...toAttachment(part), ...(filename && { filename }) };
}

export type Source = Extract<UIMessageChunk, { sourceId: string }>;

/** Anthropic's citations and web results. The same page or document always gets the same `sourceId`. */
export function findCitedSources({ metadata }: Part): Source[] {
  const entries = fieldsOf(metadata?.anthropicServerToolResult).content ?? metadata?.citations;
  return recordsIn(entries).flatMap((entry) => linkTo(entry) ?? citedDocument(entry) ?? []);
}

/** The `metadata.sources` of a tool's response. One without a web address is a document. */
export function findToolSources({ metadata }: Part, toolCallId: string): Source[] {
  return recordsIn(metadata?.sources).flatMap((entry, index): Source | [] => {
    const { title } = entry;
    const sourceId = `${toolCallId}-${index}`;
    return (
      linkTo(entry) ?? (isString(title) ? { type: 'source-document', sourceId, mediaType: 'text/plain', title } : [])
    );
  });
}

/** Any other scheme could run a script when the link is followed. */
function linkTo({ url, title }: Record<string, unknown>): Source | undefined {
  if (!isString(url) || !/^https?:/i.test(url)) {
    return undefined;
  }
  return { type: 'source-url', sourceId: url, url, title: isString(title) ? title : url };
}

function citedDocument({ type, documentIndex, documentTitle }: Record<string, unknown>): Source | undefined {
  if (typeof documentIndex !== 'number') {
    return undefined;
  }
  return {
    type: 'source-document',
    sourceId: `document-${documentIndex}`,
    mediaType: type === 'page_location' ? 'application/pdf' : 'text/plain',
    title: isString(documentTitle) ? documentTitle : `Document ${documentIndex + 1}`,
  };
}
