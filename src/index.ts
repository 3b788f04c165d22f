export { messagesFromSnapshot } from './compat/messages-from-snapshot';
export {
  currentTurnResolvedTools,
  extractResolvedToolResults,
  findLastNonEmptyUserMessage,
  findLastUserMessage,
  mapUIMessageToGenkit,
  mapUIPartToGenkit,
} from './compat/to-genkit';
export { mapGenkitMessageToUI } from './compat/to-ui';
export { GenkitChatError } from './genkit/errors';
export { getInterrupt, restartInterrupt } from './history/ui-parts';
export type * from './public-types';
export { completeToolCalls } from './server/genkit-route/complete-tool-calls';
export {
  type GenerateOptionsFromUI,
  type GenkitStreamSource,
  toGenerateOptions,
  toUIMessageStream,
  type UIMessageStreamOptions,
} from './server/genkit-route/flows';
export { rewindable } from './server/genkit-route/rewindable';
