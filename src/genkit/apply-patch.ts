// A JSON Patch that alters nothing: only the containers on a changed path are copied, so earlier states stay intact.
// The libraries either copy the whole state for each patch, or let a path that does not fit pass.

import { isEqualJson, isRecord } from '../util/json';
import { GenkitChatError } from './errors';
import type { PatchOperation } from './protocol';

type Change = 'add' | 'replace' | 'remove';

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
  const keys = parsePointer(path);
  if (op === 'add' || op === 'replace' || op === 'remove') {
    return changed(document, keys, 0, op, value);
  }
  if (op === 'test' && isEqualJson(valueAt(document, keys), value)) {
    return document;
  }
  if (op !== 'copy' && op !== 'move') {
    throw new TypeError('The operation is unknown, or its test has failed.');
  }
  // In two steps, since taking an item out of an array changes what the target path leads through.
  const source = parsePointer(from);
  const moved = valueAt(document, source);
  return changed(op === 'move' ? changed(document, source, 0, 'remove', null) : document, keys, 0, 'add', moved);
}

function parsePointer(pointer: string | undefined): string[] {
  const [start, ...keys] = pointer?.split('/') ?? [];
  if (start !== '' || keys.includes('__proto__')) {
    throw new TypeError('The path is malformed.');
  }
  return pointer?.includes('~') ? keys.map((key) => key.replaceAll('~1', '/').replaceAll('~0', '~')) : keys;
}

function valueAt(document: unknown, keys: string[]): unknown {
  return keys.reduce(
    (holder, key) => (Array.isArray(holder) ? holder[toIndex(key, holder.length)] : ownField(holder, key)),
    document,
  );
}

/** A copy of `holder`, with the change made where the keys from `depth` on lead. */
function changed(holder: unknown, keys: string[], depth: number, change: Change, value: unknown): unknown {
  const key = keys[depth];
  if (key === undefined) {
    return change === 'remove' ? null : value;
  }
  const changeHere = depth === keys.length - 1 ? change : 'replace';
  if (Array.isArray(holder)) {
    const copy = holder.slice();
    if (changeHere === 'add') {
      copy.splice(key === '-' ? copy.length : toIndex(key, copy.length + 1), 0, value);
    } else if (changeHere === 'remove') {
      copy.splice(toIndex(key, copy.length), 1);
    } else {
      const index = toIndex(key, copy.length);
      copy[index] = changed(copy[index], keys, depth + 1, change, value);
    }
    return copy;
  }
  const old = changeHere === 'add' && isRecord(holder) ? undefined : ownField(holder, key);
  const copy: Record<string, unknown> = { ...Object(holder) };
  copy[key] = changed(old, keys, depth + 1, change, value);
  if (changeHere === 'remove') {
    delete copy[key];
  }
  return copy;
}

function toIndex(key: string, length: number): number {
  const index = Number(key);
  if (!(Number.isInteger(index) && index >= 0 && index < length && String(index) === key)) {
    throw new TypeError(`There is no item ${key}.`);
  }
  return index;
}

function ownField(holder: unknown, key: string): unknown {
  if (!isRecord(holder) || !Object.hasOwn(holder, key)) {
    throw new TypeError(`There is no field ${key}.`);
  }
  return holder[key];
}
