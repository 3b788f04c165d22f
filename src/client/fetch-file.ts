import type { FileUIPart } from 'ai';
import { fileNamedBy, isSafeToShow, referenceTo, withFileUrl } from '../formats/files';
import { httpError } from '../genkit/errors';
import { get } from '../genkit/post';
import { readErrorText } from '../genkit/read-body';
import type { GenkitChatTransportConfig } from './config';

export async function fetchFile(config: GenkitChatTransportConfig, part: Pick<FileUIPart, 'url'>): Promise<Blob> {
  const { url } = withFileUrl({ type: 'file', url: part.url }, config.url);
  const named = fileNamedBy(url);
  const own = named && withFileUrl({ type: 'file', url: referenceTo(named.chatId, named.fileId) }, config.url);
  // A model can put any URL into a message, and the user's credentials, which the app's `fetch` may add, are only for our route.
  const response = await get(url === own?.url ? config : { credentials: 'omit' }, url);
  if (!response.ok) {
    throw httpError(response, await readErrorText(response), 'Mount the handler for GET too.');
  }
  const blob = await response.blob();
  // An object URL belongs to the app's origin, where an SVG or a page would run its scripts.
  return isSafeToShow(blob.type.replace(/;.*/s, '')) ? blob : blob.slice(0, blob.size, 'application/octet-stream');
}
