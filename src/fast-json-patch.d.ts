// The package's main file has no named exports in native ESM, and its ESM files come without types.
declare module 'fast-json-patch/module/core.mjs' {
  export { _areEquals, getValueByPointer } from 'fast-json-patch';
  export function applyOperation(document: unknown, operation: object): { newDocument: unknown };
}
