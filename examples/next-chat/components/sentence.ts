/** An error's text is `STATUS: sentence`. The chat server's sentences are fit to show, but not those of a failed network. */
export function sentenceFor(errorText: string): string {
  return errorText.startsWith('UNAVAILABLE')
    ? 'The assistant cannot be reached right now.'
    : errorText.replace(/^[A-Z_]+: /, '');
}
