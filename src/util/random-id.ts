/** An id that is unique, but no secret. It needs no `crypto`, which React Native lacks. */
export function randomId(): string {
  return Array.from({ length: 3 }, () => Math.floor(Math.random() * 2 ** 32)).join('-');
}
