import type { Artifact } from '../genkit/protocol';

/** A short hash (FNV-1a) that tells one state of an artifact from another. It is stored in an answer's metadata. */
export function fingerprint({ name, parts }: Artifact): string {
  const text = JSON.stringify([name, parts]);
  let hash = 0x811c9dc5;
  for (let index = 0; index < text.length; index++) {
    hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
  }
  return (hash >>> 0).toString(36);
}
