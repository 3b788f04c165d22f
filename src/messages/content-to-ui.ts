import type { Part } from '../protocol';
import { attachmentOf, kindOf } from '../translate/content';
import type { UIPart } from './ui-parts';

/** The id of a stored message that carries none of ours. */
export function restoredId(index: number): string {
  return `restored-${index}`;
}

/** Maps a part that is no tool request or response. */
export function contentToUI(part: Part): UIPart[] {
  const kind = kindOf(part);
  if (kind !== 'text' && kind !== 'reasoning') return kind ? [attachmentOf(part)] : [];
  // An empty part matters only for the signature on it.
  return part[kind] || part.metadata ? [{ type: kind, text: part[kind] ?? '' }] : [];
}
