import type { FileUIPart } from 'ai';
import type { Part } from '../protocol';

export function fileOf({ url, contentType }: NonNullable<Part['media']>): FileUIPart {
  return { type: 'file', url, mediaType: contentType || /^data:([^;,]+)/.exec(url)?.[1] || 'application/octet-stream' };
}
