// A file store gives back a URL for a file's data, so a stored question cannot simply be compared with a redo of it.
// A file's name proves little, since all pasted pictures have the same.

import type { UIMessage } from 'ai';
import type { Unsent } from '../../formats/outbox';
import type { UIPart } from '../../history/ui-parts';
import { isEqualJson } from '../../util/json';
import type { State } from './state';

/** Whether a redo's message is the stored one. A file's data counts as equal to a URL, unless the redo may change only that. */
export function isStoredAs({ message, maySwapFile }: Unsent, stored: UIMessage): boolean {
  const comparable = (own: UIMessage, other: UIMessage) =>
    own.parts.map((part, index) => (!maySwapFile && isDataAndUrl(part, other.parts[index]) ? withoutData(part) : part));
  return isEqualJson(comparable(message, stored), comparable(stored, message));
}

/** Marks a redo that may differ from the server's question only in the data of its files. */
export function swapMarkOf(redo: UIMessage, state: State, screen: UIMessage[]): Pick<Unsent, 'maySwapFile'> {
  return maySwapFile(redo, state, screen) ? { maySwapFile: true } : {};
}

function maySwapFile(redo: UIMessage, { outbox, known }: State, screen: UIMessage[]): boolean | undefined {
  const unsent = outbox.findLast(({ id }) => id === redo.id);
  if (unsent?.kind === 'redo') {
    // Any earlier edit may have arrived, and only the last is remembered.
    const isSentAgain = isEqualJson(unsent.message.parts, redo.parts);
    return isSentAgain ? unsent.maySwapFile : redo.parts.some(({ type }) => type === 'file');
  }
  // The screen may be ahead of the last load, or the app may have changed it.
  const versions = [...known.messages, ...screen, ...(unsent?.kind === 'ask' ? [unsent.message] : [])];
  return versions.some((version) => version.id === redo.id && differsOnlyInData(version, redo));
}

function differsOnlyInData(a: UIMessage, b: UIMessage): boolean {
  return !isEqualJson(a.parts, b.parts) && isEqualJson(a.parts.map(withoutData), b.parts.map(withoutData));
}

function isDataAndUrl(a: UIPart, b: UIPart | undefined): boolean {
  return a.type === 'file' && b?.type === 'file' && a.url.startsWith('data:') !== b.url.startsWith('data:');
}

function withoutData(part: UIPart): UIPart {
  return part.type === 'file' ? { ...part, url: '' } : part;
}
