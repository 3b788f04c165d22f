import type { UIMessageChunk } from 'ai';
import { fieldsOf, isString } from '../json';
import type { Part } from '../protocol';

type Source = Extract<UIMessageChunk, { sourceId: string }>;

/** Anthropic's plugin reports the provider's own tools as text parts full of JSON. */
export function isServerToolDump({ metadata }: Part): boolean {
  return !!(metadata?.anthropicServerToolUse || metadata?.anthropicServerToolResult);
}

/** Anthropic's citations and web results. The same page or document always gets the same `sourceId`. */
export function sourcesOf({ metadata }: Part): Source[] {
  const entries = fieldsOf(metadata?.anthropicServerToolResult).content ?? metadata?.citations;
  return Array.isArray(entries) ? entries.map(fieldsOf).flatMap(toSource) : [];
}

function toSource({ type, url, title, documentIndex, documentTitle }: Record<string, unknown>): Source[] {
  if (isString(url) && /^https?:/i.test(url)) {
    return [{ type: 'source-url', sourceId: url, url, title: isString(title) ? title : url }];
  }
  if (typeof documentIndex !== 'number') return [];
  return [
    {
      type: 'source-document',
      sourceId: `document-${documentIndex}`,
      mediaType: type === 'page_location' ? 'application/pdf' : 'text/plain',
      title: isString(documentTitle) ? documentTitle : `Document ${documentIndex + 1}`,
    },
  ];
}
