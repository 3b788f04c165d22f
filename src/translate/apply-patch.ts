import { applyOperation, getValueByPointer } from 'fast-json-patch/module/core.mjs';
import type { PatchOperation } from '../protocol';

type Container = Record<string, unknown>;

/** Applies a JSON Patch without altering `document`. Only the containers on a changed path are copied. */
export function applyPatch(document: unknown, patch: PatchOperation[]): unknown {
  const copies = new Set<unknown>();

  function writable(value: unknown): Container | undefined {
    if (typeof value !== 'object' || !value) return undefined;
    const copy = copies.has(value) ? value : Array.isArray(value) ? value.slice() : { ...value };
    copies.add(copy);
    // A pointer addresses an array's items by string, as it does an object's.
    return copy as Container;
  }

  function apply(operation: PatchOperation): void {
    let container = writable(document);
    document = container ?? document;
    for (const token of operation.path.split('/').slice(1, -1)) {
      const key = token.replaceAll('~1', '/').replaceAll('~0', '~');
      if (!container || !Object.hasOwn(container, key)) break;
      const child = writable(container[key]);
      if (child) container[key] = child;
      container = child;
    }
    document = applyOperation(document, operation).newDocument;
  }

  for (const operation of patch) {
    if (operation.op !== 'move') {
      apply(operation);
      continue;
    }
    // The removal can shift the target's path, so each half copies its own.
    const { from = '', path } = operation;
    const value: unknown = getValueByPointer(document, from);
    apply({ op: 'remove', path: from });
    apply({ op: 'add', path, value });
  }
  return document;
}
