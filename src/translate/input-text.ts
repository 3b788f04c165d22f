import { MAX_DEPTH, nestedTooDeeply } from '../genkit/wire-json';
import { isString } from '../util/json';

/** Up to this length, every piece of an input is shown as it comes. */
const SMALL_INPUT_LENGTH = 1000;
/** The SDK parses the whole input again for each delta. Waiting until it has grown by a share keeps that linear. */
const MIN_GROWTH = 1 / 4;

/** The JSON of a tool's input while it streams. */
export class InputText {
  json = '';
  private unsent = '';
  private readonly scan = { depth: 0, isInString: false, isEscaped: false };

  /** Gives the delta to show now, which is empty while a large input has grown too little. */
  append(piece: string): string {
    this.json += piece;
    this.unsent += piece;
    return this.isDueAt(this.json.length) ? this.takeUnsent() : '';
  }

  /** Whether an input of this length is worth showing, after what has been shown. */
  isDueAt(length: number): boolean {
    const shownLength = this.json.length - this.unsent.length;
    return length <= SMALL_INPUT_LENGTH || length - shownLength >= length * MIN_GROWTH;
  }

  takeUnsent(): string {
    const { unsent } = this;
    this.unsent = '';
    return unsent;
  }

  /** Whether this fragment closes the object. It does not read the earlier ones again. Throws on deep nesting. */
  isClosedBy(fragment: string): boolean {
    const { scan } = this;
    for (const char of fragment) {
      if (scan.isEscaped) {
        scan.isEscaped = false;
      } else if (char === '"') {
        scan.isInString = !scan.isInString;
      } else if (scan.isInString) {
        scan.isEscaped = char === '\\';
      } else if ('{['.includes(char) && ++scan.depth > MAX_DEPTH) {
        throw nestedTooDeeply();
      } else if ('}]'.includes(char) && --scan.depth === 0) {
        return true;
      }
    }
    return false;
  }
}

/** Go and Python stream a tool's input as pieces of JSON. In JS, a string is the whole input of a tool that takes one. */
export function isFirstFragment(input: unknown): boolean {
  return isString(input) && /^\s*(\{|$)/.test(input);
}

/** Without its closing marks, the JSON of a growing object is nearly always a prefix of the next. */
export function toOpenJson(input: unknown): string {
  const json = JSON.stringify(input);
  let end = json.length;
  while (json[end - 1] === ']' || json[end - 1] === '}') {
    end--;
  }
  return json.slice(0, json[end - 1] === '"' ? end - 1 : end);
}
