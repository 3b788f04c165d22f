export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** The fields of an object. Anything else has none. */
export function fieldsOf(value: unknown): Record<string, unknown> {
  return isRecord(value) ? value : {};
}

/** The fields of each item of a list. Anything else has no items. */
export function recordsIn(list: unknown): Record<string, unknown>[] {
  return Array.isArray(list) ? list.map(fieldsOf) : [];
}

export function isString(value: unknown): value is string {
  return typeof value === 'string';
}

/** The parsed value, or `undefined` for text that is not JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** A copy as it would come back from a store: without `undefined`, functions or classes. */
export function copyAsJson<T extends object>(value: T): T {
  return JSON.parse(JSON.stringify(value));
}

/** Equal as JSON: key order does not count, nor does a key whose value is `undefined`. */
export function isEqualJson(a: unknown, b: unknown): boolean {
  if (a === b) {
    return true;
  }
  if (Array.isArray(a) && Array.isArray(b)) {
    return a.length === b.length && a.every((item, index) => isEqualJson(item, b[index]));
  }
  if (isRecord(a) && isRecord(b)) {
    return Object.keys({ ...a, ...b }).every((key) => isEqualJson(a[key], b[key]));
  }
  return false;
}

/** Whether objects and arrays nest more than `limit` deep. It looks no further than that. */
export function isDeeperThan(value: unknown, limit: number): boolean {
  if (typeof value !== 'object' || value === null) {
    return false;
  }
  return limit === 0 || Object.values(value).some((inner) => isDeeperThan(inner, limit - 1));
}

/** A copy of an app's value as JSON, or `undefined` if it has none. For extras that are not worth a failure. */
export function tryCopyAsJson(value: unknown): unknown {
  try {
    return JSON.parse(JSON.stringify(value));
  } catch {
    return undefined;
  }
}

/** As the SDK merges metadata. */
export function mergeDeeply(earlier: unknown, later: unknown): unknown {
  if (!isRecord(later)) {
    return later === undefined ? earlier : later;
  }
  const added = Object.entries(later).map(([key, value]) => [key, mergeDeeply(fieldsOf(earlier)[key], value)]);
  return { ...fieldsOf(earlier), ...Object.fromEntries(added) };
}
