import type { FileUIPart } from 'ai';

const MAX_FILE_MEGABYTES = 4;
/** Files grow by a third on the wire, and the chat server takes requests of 32 MiB. Your host may take less. */
const MAX_TOTAL_MEGABYTES = 20;

/** Gives the files that fit beside those already attached, and a sentence for each that does not. */
export function checkFiles(picked: File[], attached: FileUIPart[]): { accepted: File[]; problems: string[] } {
  const accepted: File[] = [];
  const problems: string[] = [];
  let bytes = attached.reduce((sum, { url }) => sum + url.length * 0.75, 0);
  for (const file of picked) {
    if (file.size > MAX_FILE_MEGABYTES * 1e6) {
      problems.push(`${file.name} was not attached: a file can be at most ${MAX_FILE_MEGABYTES} MB.`);
    } else if (bytes + file.size > MAX_TOTAL_MEGABYTES * 1e6) {
      problems.push(`${file.name} was not attached: a message can hold at most ${MAX_TOTAL_MEGABYTES} MB.`);
    } else {
      accepted.push(file);
      bytes += file.size;
    }
  }
  return { accepted, problems };
}
