/** React Native has no channels. */
export function channelOf(chatId: string): BroadcastChannel | undefined {
  return typeof BroadcastChannel === 'undefined' ? undefined : new BroadcastChannel(`genkit-chat:${chatId}`);
}

/** Tells every hook of this browser that shows the chat to look at it again. One can know its own word by `senderId`. */
export function tellOtherTabs(chatId: string, senderId = ''): void {
  const channel = channelOf(chatId);
  channel?.postMessage(senderId);
  channel?.close();
}
