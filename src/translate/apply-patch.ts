import { GenkitChatError } from '../genkit-chat-error';
import { isRecord } from '../json';
import type { PatchOperation } from '../protocol';

/**
 * Applies a JSON Patch without altering `document`: only the containers on a changed path are copied.
 * Patch libraries either mutate or clone it all, and this walk would be needed on top of one.
 */
export function applyPatch(document: unknown, patch: PatchOperation[]): unknown {
  /** Walks to the path, carries out the operation there, and gives the value that it found. */
  function visit(op: string, path: string, value?: unknown): unknown {
    const tokens = path.split('/');
    // The empty first key leads from this holder to the document.
    const holder: Record<string, unknown> = { '': document };
    let container: unknown = holder;
    let found: unknown;
    for (let depth = 0; depth < tokens.length; depth++) {
      const key = `${tokens[depth]}`.replace(/~1/g, '/').replace(/~0/g, '~');
      const list = Array.isArray(container) ? container : undefined;
      if (!(list || isRecord(container)) || key === '__proto__') {
        throw new GenkitChatError('DATA_LOSS', `The custom state has no path ${path}.`);
      }
      // A pointer addresses an array's items by string, as it does an object's.
      const fields = container as Record<string, unknown>;
      found = Object.hasOwn(fields, key) ? fields[key] : undefined;
      if (depth < tokens.length - 1) {
        container = Array.isArray(found) ? found.slice() : isRecord(found) && { ...found };
        fields[key] = container;
      } else if (op === 'remove') {
        if (list) list.splice(+key, 1);
        else delete fields[key];
      } else if (list && op === 'add') list.splice(key === '-' ? list.length : +key, 0, value);
      else if (op === 'add' || op === 'replace') fields[key] = value;
    }
    document = holder[''];
    return found;
  }

  for (const { op, path, from = '', value } of patch) {
    if (op === 'move' || op === 'copy') visit('add', path, visit(op === 'move' ? 'remove' : op, from));
    else visit(op, path, value);
  }
  return document;
}
