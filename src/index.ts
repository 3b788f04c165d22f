export {
  currentTurnResolvedTools,
  extractResolvedToolResults,
  findLastNonEmptyUserMessage,
  findLastUserMessage,
} from './compat/lookups';
export { messagesFromSnapshot } from './compat/messages-from-snapshot';
export { mapUIMessageToGenkit, mapUIPartToGenkit } from './compat/to-genkit';
export { mapGenkitMessageToUI } from './compat/to-ui';
export { GenkitChatError } from './genkit/genkit-chat-error';
export { getInterrupt, restartInterrupt } from './history/interrupts';
export type * from './public-types';
export { completeToolCalls } from './server/calls/complete-tool-calls';
export { type GenerateOptionsFromUI, toGenerateOptions } from './server/flows/to-generate-options';
export {
  type GenkitStreamSource,
  toUIMessageStream,
  type UIMessageStreamOptions,
} from './server/flows/to-ui-message-stream';
export { rewindable } from './server/rewind/rewindable';
