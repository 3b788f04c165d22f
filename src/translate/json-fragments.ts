import { isString } from '../json';

/** Joins the string fragments of a tool's input, and notices their end without parsing them again each time. */
export class JsonFragments {
  text = '';
  isComplete = false;
  #depth = 0;
  #inString = false;
  #escaped = false;

  /** Go and Python stream fragments; in JS a string is the whole input of a tool that takes one. */
  static canStartWith(input: unknown): boolean {
    return isString(input) && /^\s*(\{|$)/.test(input);
  }

  add(fragment: string): void {
    this.text += fragment;
    for (const char of fragment) {
      if (this.#escaped) this.#escaped = false;
      else if (char === '"') this.#inString = !this.#inString;
      else if (this.#inString) this.#escaped = char === '\\';
      else if (char === '{') this.#depth++;
      else if (char === '}') this.isComplete = --this.#depth === 0;
    }
  }
}
