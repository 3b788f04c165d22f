// Some plugins download any URL in a prompt, from inside the app's network.
import { fileNamedBy, isReference } from '../../../formats/file-reference';
import type { Message, Part } from '../../../genkit/protocol';
import { badRequest } from '../errors';
import { isDataUrl } from './data-url';
import { mediaIn } from './media';

/** Refuses the URLs that a client's parts would bring into a chat. Those that `history` has already may come again. */
export async function assertUrlsAreAllowed(
  parts: Part[],
  { chatId, history }: { chatId: string; history: Message[] },
  isAllowed: (url: string) => unknown,
): Promise<void> {
  const isOwn = (url: string) => isDataUrl(url) || (isReference(url) && fileNamedBy(url)?.chatId === chatId);
  const foreign = mediaIn(parts)
    .map(({ media }) => media.url)
    .filter((url) => !isOwn(url));
  const known = new Set(
    foreign.length > 0 ? history.flatMap(({ content }) => mediaIn(content)).map(({ media }) => media.url) : [],
  );
  for (const url of new Set(foreign)) {
    if (!known.has(url) && (isReference(url) || !(await isAllowed(url)))) {
      throw badRequest("A file must have a data: URL, be one of this chat's own, or pass the allowFileUrl option.");
    }
  }
}
