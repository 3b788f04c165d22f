/** The parsed value, or `undefined` for text that is not JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export { _areEquals as isEqualJson } from 'fast-json-patch/module/core.mjs';
