import { GenkitChatError } from '../../../../genkit/genkit-chat-error';
import type { Middleware } from '../middleware';
import { type CompactionOptions, scope } from '../scope';

/**
 * Middleware that keeps a long chat within the model's window. When a prompt would pass `maxTokens`, a model summarises
 * the older turns, and later prompts hold that summary and the recent turns. The screen and a reload keep everything.
 *
 * @example
 * ai.defineAgent({ name: 'assistant', store: chats.store, use: chats.middleware(compactHistory({ maxTokens: 100_000 })) });
 */
export function compactHistory(options: CompactionOptions): { name: string } {
  if (!(options?.maxTokens > 0)) {
    throw new GenkitChatError('INVALID_ARGUMENT', 'The maxTokens option must be a positive number.');
  }
  const middleware: Middleware = {
    name: 'genkit-chat-transport/compactHistory',
    instantiate({ ai }) {
      // The turn does the work, since only it can store a summary.
      scope.getStore()?.compactWith?.(options, ai);
      return {};
    },
  };
  return middleware;
}
