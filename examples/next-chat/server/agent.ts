import { agents } from '@genkit-ai/middleware';
import { createChatServer } from 'genkit-chat-transport/server';
import { after } from 'next/server';
import { ai, model } from './genkit';
import { store } from './store';
import { tools } from './tools';
import { currentVisitor } from './visitor';

export const chats = createChatServer({ store, authenticate: currentVisitor, waitUntil: after, heartbeatMs: 2000 });

ai.defineAgent({
  name: 'researcher',
  description: 'Writes a short report on a topic.',
  model,
  use: chats.middleware(),
});

export const agent = ai.defineAgent({
  name: 'assistant',
  model,
  system: `You help with travel and with play money. Answer briefly, in Markdown.
The known payees are Savings and Landlord. Before you pay anyone else, ask with confirmPayee whether to add them.`,
  tools: Object.values(tools),
  store: chats.store,
  use: chats.middleware(agents({ agents: ['researcher'] })),
});
