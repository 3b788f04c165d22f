const SENTENCES: Record<string, string> = {
  UNAVAILABLE: 'The assistant cannot be reached right now.',
  UNAUTHENTICATED: 'This page needs cookies. Allow them, and reload it.',
  PERMISSION_DENIED: 'This chat belongs to someone else.',
  INVALID_ARGUMENT: 'The assistant could not take that message. It may be too large, or hold a file of the wrong kind.',
  RESOURCE_EXHAUSTED: 'The assistant is busy. Try again in a moment.',
  ABORTED: 'The chat has changed in another tab.',
};

/** An error's text is `STATUS: text`, which is for developers. */
export function statusIn(errorText = ''): string | undefined {
  return /^([A-Z_]+): /.exec(errorText)?.[1];
}

export function sentenceFor(errorText: string): string {
  const status = statusIn(errorText);
  return status ? (SENTENCES[status] ?? 'Something went wrong.') : errorText;
}

/** Whether trying again can help. */
export function mayPass(errorText: string): boolean {
  return !['UNAUTHENTICATED', 'PERMISSION_DENIED', 'NOT_FOUND', 'INVALID_ARGUMENT'].includes(statusIn(errorText) ?? '');
}
