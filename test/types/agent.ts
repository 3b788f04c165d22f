// The server side of an app, as the type tests share it.
import { PGlite } from '@electric-sql/pglite';
import { genkit, z } from 'genkit/beta';
import type { GenkitUIMessage } from 'genkit-chat-transport/client';
import { postgresStore } from 'genkit-chat-transport/postgres';
import { createChatServer } from 'genkit-chat-transport/server';

export const ai = genkit({});
export const stateSchema = z.object({ step: z.number() });
export type State = z.infer<typeof stateSchema>;

export const tools = {
  getWeather: ai.defineTool(
    {
      name: 'getWeather',
      description: '',
      inputSchema: z.object({ city: z.string() }),
      outputSchema: z.object({ celsius: z.number() }),
    },
    async () => ({ celsius: 1 }),
  ),
  ask: ai.defineInterrupt({ name: 'ask', description: '', inputSchema: z.string(), outputSchema: z.boolean() }),
};
export type Message = GenkitUIMessage<typeof tools, State>;

export const chats = createChatServer({
  store: postgresStore<State>(new PGlite()),
  authenticate: async ({ headers }) => (headers.has('user') ? { userId: 'ada', plan: 'pro' } : null),
});
export const agent = ai.defineAgent({
  name: 'assistant',
  stateSchema,
  tools: Object.values(tools),
  store: chats.store,
  use: chats.middleware(),
});
