/** A copy of an app's value as JSON, or `undefined` if it has none. For extras that are not worth a failure. */
export function tryCopyAsJson(value: unknown): unknown {
  try {
    return JSON.parse(JSON.stringify(value));
  } catch {
    return undefined;
  }
}
