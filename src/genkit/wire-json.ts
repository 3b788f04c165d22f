import { isDeeperThan, parseJson } from '../util/json';
import { GenkitChatError } from './errors';

/** Far beyond real data, and far short of what overflows the stack in the SDK. */
export const MAX_DEPTH = 500;

const STRING_OR_NON_FINITE = /"[^"\\]*(?:\\.[^"\\]*)*"?|-?Infinity|NaN/g;

/** Parses what a server wrote, or gives `undefined` for text that is not JSON. */
export function parseWireJson(text: string): unknown {
  const value = parseJson(text) ?? parseWithNonFinite(text);
  // Each level takes two characters, so a token's frame needs no look.
  if (text.length > 2 * MAX_DEPTH) {
    assertShallow(value);
  }
  return value;
}

/** Python writes `NaN` and `Infinity`, where JavaScript writes `null`. */
function parseWithNonFinite(text: string): unknown {
  return parseJson(text.replace(STRING_OR_NON_FINITE, (match) => (match.startsWith('"') ? match : 'null')));
}

export function assertShallow(value: unknown): void {
  if (isDeeperThan(value, MAX_DEPTH)) {
    throw nestedTooDeeply();
  }
}

export function nestedTooDeeply(): GenkitChatError {
  return new GenkitChatError('RESOURCE_EXHAUSTED', `The agent's JSON is nested more than ${MAX_DEPTH} levels deep.`);
}
