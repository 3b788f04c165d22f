import { applyOperation, getValueByPointer, type Operation } from 'fast-json-patch';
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
  const keys = operation.path.split('/').slice(1);
  return applyOperation(copyPath(document, keys), operation, VALIDATES).newDocument;
}

function copyPath(value: unknown, [escapedKey, ...laterKeys]: string[]): unknown {
  if (escapedKey === undefined) {
    return value;
  }
  if (typeof value !== 'object' || value === null) {
    throw new TypeError('The path leads through a plain value.');
  }
  const key = escapedKey.replaceAll('~1', '/').replaceAll('~0', '~');
  if (Array.isArray(value) && !ARRAY_INDEX.test(key)) {
    throw new TypeError(`${key} is no index.`);
  }
  const copy = Array.isArray(value) ? value.slice() : { ...value };
  if (Object.hasOwn(copy, key)) {
    Reflect.set(copy, key, copyPath(Reflect.get(copy, key), laterKeys));
  }
  return copy;
}
