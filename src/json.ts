/** The parsed value, or `undefined` for text that is not JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** The fields of an object. Anything else has none. */
export function fieldsOf(value: unknown): Record<string, unknown> {
  return isRecord(value) ? value : {};
}

export function isString(value: unknown): value is string {
  return typeof value === 'string';
}

/** Equal as JSON: key order does not count, nor does a key whose value is `undefined`. */
export function isEqualJson(a: unknown, b: unknown): boolean {
  if (Array.isArray(a) && Array.isArray(b)) {
    return a.length === b.length && a.every((item, index) => isEqualJson(item, b[index]));
  }
  return isRecord(a) && isRecord(b) ? Object.keys({ ...a, ...b }).every((key) => isEqualJson(a[key], b[key])) : a === b;
}
