// `fetch` and the libraries for `data:` URLs corrupt a recording's list of codecs, or take a minute for 15 MB.
import type { StoredFile } from '../formats/files';

const HEADER = /^data:([^,]{0,500}?)(;base64)?,/i;
/** Browsers write the type of a recording into the URL as it is, though its list of codecs has commas. */
const RECORDING_HEADER = /^data:([^,]{0,500}codecs=[\w.," -]{1,200})(;base64),/i;

export function isDataUrl(url: string): boolean {
  return /^data:/i.test(url);
}

/** Gives `undefined` for a URL that is malformed, where decoding would drop some of it. */
export function parseDataUrl(url: string, fallbackType = 'application/octet-stream'): StoredFile | undefined {
  const [header, mediaType, base64] = RECORDING_HEADER.exec(url) ?? HEADER.exec(url) ?? [];
  const data = url.slice(header?.length);
  if (!header || (base64 && /[^\w+/\-\s=]|=\s*[^=\s]/.test(data))) {
    return undefined;
  }
  return { bytes: base64 ? Buffer.from(data, 'base64') : percentDecoded(data), mediaType: mediaType || fallbackType };
}

export function toDataUrl({ bytes, mediaType }: StoredFile): string {
  return `data:${mediaType};base64,${Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength).toString('base64')}`;
}

function percentDecoded(data: string): Buffer {
  const bytes = Buffer.from(data).toString('latin1');
  return Buffer.from(
    bytes.replace(/%([\da-f]{2})/gi, (_, hex) => String.fromCharCode(Number.parseInt(hex, 16))),
    'latin1',
  );
}

/** Without decoding it. Any other URL has none. */
export function countDataBytes(url: string): number {
  const [header, , base64] = RECORDING_HEADER.exec(url) ?? HEADER.exec(url) ?? [];
  return header ? Buffer.byteLength(url.slice(header.length), base64 ? 'base64' : 'utf8') : 0;
}
