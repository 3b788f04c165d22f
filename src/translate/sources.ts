import type { UIMessageChunk } from 'ai';
import type { Part } from '../genkit/protocol';
import { fieldsOf, isString } from '../util/json';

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

function recordsIn(list: unknown): Record<string, unknown>[] {
  return Array.isArray(list) ? list.map(fieldsOf) : [];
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
