// What a file is, whatever the browser or a tool has called it.

import { getBOMEncoding, TextDecoder } from '@exodus/bytes/encoding-lite.js';
import { fileTypeFromBuffer } from 'file-type';
import mime from 'mime-types';
import type { StoredFile } from '../formats/files';

const UNKNOWN_TYPE = 'application/octet-stream';

/** `undecodable` is text in an encoding that it does not name, which could only be guessed. */
export type FileKind = { mediaType: string } & (
  | { kind: 'text'; text: string }
  | { kind: 'empty' | 'binary' | 'undecodable' }
);

/** The same file always gives the same, so each prompt begins with the one before it. */
export async function identifyFile({ bytes, mediaType, filename = '' }: StoredFile): Promise<FileKind> {
  const label = withoutParameters(mediaType) || UNKNOWN_TYPE;
  if (bytes.length === 0) {
    return { kind: 'empty', mediaType: label };
  }
  const detected = withoutParameters((await fileTypeFromBuffer(bytes))?.mime ?? '');
  if (detected === 'application/pdf') {
    return { kind: 'binary', mediaType: detected };
  }

  // Text comes before the detected type, which takes "GIFT LIST" for a GIF.
  const textType = [label, mime.lookup(filename) || ''].find((type) => mime.charset(type));
  const text = decode(bytes);
  if (text !== undefined && !text.includes('\0')) {
    return { kind: 'text', mediaType: textType ?? 'text/plain', text };
  }
  if (textType && !(detected && bytes.includes(0) && !getBOMEncoding(bytes))) {
    return { kind: 'undecodable', mediaType: textType };
  }
  return { kind: 'binary', mediaType: detected ? asProvidersKnowIt(detected, label) : label };
}

function decode(bytes: Uint8Array): string | undefined {
  try {
    return new TextDecoder(getBOMEncoding(bytes) ?? 'utf-8', { fatal: true }).decode(bytes);
  } catch {
    return undefined;
  }
}

/** A recording begins with the same bytes as a film, and an animated PNG is a PNG. */
function asProvidersKnowIt(detected: string, label: string): string {
  return (label.startsWith('audio/') ? detected.replace('video/', 'audio/') : detected).replace('/apng', '/png');
}

function withoutParameters(mediaType: string): string {
  return mediaType.replace(/;.*/s, '').trim().toLowerCase();
}
