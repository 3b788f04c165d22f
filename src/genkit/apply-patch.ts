import { applyOperation, getValueByPointer, type Operation } from 'fast-json-patch';
import { isRecord } from '../util/json';
import { GenkitChatError } from './errors';
import type { PatchOperation } from './protocol';

/** The library reads `01`, an empty key and numbers past 2^31 as some other index. */
const ARRAY_INDEX = /^(0|[1-9]\d{0,8}|-)$/;
const VALIDATES = true;

/** Applies a JSON Patch without altering `document`: only the containers on a changed path are copied. */
export function applyPatch(document: unknown, patch: PatchOperation[]): unknown {
  return patch.reduce((current, operation) => {
    try {
      return applyOne(current, operation);
    } catch (cause) {
      const text = `A patch does not fit the custom state (${operation.op} ${operation.path}).`;
      throw new GenkitChatError('DATA_LOSS', text, { cause });
    }
  }, document);
}

// Python leaves `value` out when it is null.
function applyOne(document: unknown, { op, path, from, value = null }: PatchOperation): unknown {
  switch (op) {
    case 'add':
    case 'replace':
    case 'test':
    case 'remove':
      return applyToCopy(document, { op, path, value });
    case 'copy':
    case 'move': {
      if (from === undefined) {
        throw new TypeError('The operation has no `from`.');
      }
      // In two steps, since taking an item out of an array changes what the target path leads through.
      const moved: unknown = getValueByPointer(document, from);
      const without = applyToCopy(document, { op: 'remove', path: from });
      return applyToCopy(op === 'move' ? without : document, { op: 'add', path, value: moved });
    }
    default:
      throw new TypeError('There is no such operation.');
  }
}

function applyToCopy(document: unknown, operation: Operation): unknown {
  return applyOperation(copyPath(document, operation.path.split('/'), 1), operation, VALIDATES).newDocument;
}

/** Copies `value`, and each container that the keys from `depth` on lead through. */
function copyPath(value: unknown, keys: string[], depth: number): unknown {
  const escapedKey = keys[depth];
  if (escapedKey === undefined) {
    return value;
  }
  if (Array.isArray(value)) {
    if (!ARRAY_INDEX.test(escapedKey)) {
      throw new TypeError(`${escapedKey} is no index.`);
    }
    const index = Number(escapedKey);
    const copy = value.slice();
    if (index < copy.length) {
      copy[index] = copyPath(copy[index], keys, depth + 1);
    }
    return copy;
  }
  if (!isRecord(value)) {
    throw new TypeError('The path leads through a plain value.');
  }
  const key = escapedKey.includes('~') ? escapedKey.replaceAll('~1', '/').replaceAll('~0', '~') : escapedKey;
  const copy = { ...value };
  if (Object.hasOwn(copy, key)) {
    copy[key] = copyPath(copy[key], keys, depth + 1);
  }
  return copy;
}
