// What the server and the browser must agree on.

export const ROUTE = '/api/chat';
export const PAGE_SIZE = 20;
export const needsApproval = ['transferMoney'];

export function isUuid(text: string): boolean {
  return /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/.test(text);
}

/** What a running tool passes to `sendChunk`. */
export interface Progress {
  label: string;
  percent: number;
}
