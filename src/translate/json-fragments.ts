import { isString } from '../json';

/** Go and Python stream a tool's input as pieces of JSON. In JS, a string is the whole input of a tool that takes one. */
export function isFirstFragment(input: unknown): boolean {
  return isString(input) && /^\s*(\{|$)/.test(input);
}

/** Gives a function that tells whether a fragment completes the object, without parsing the earlier ones again. */
export function createJsonScanner(): (fragment: string) => boolean {
  let depth = 0;
  let inString = false;
  let isEscaped = false;
  return (fragment) => {
    for (const char of fragment) {
      if (isEscaped) isEscaped = false;
      else if (char === '"') inString = !inString;
      else if (inString) isEscaped = char === '\\';
      else if (char === '{') depth++;
      else if (char === '}' && !--depth) return true;
    }
    return false;
  };
}
