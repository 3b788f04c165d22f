import { agents } from '@genkit-ai/middleware';
import { compactHistory } from 'genkit-chat-transport/server';
import { chats } from './chats';
import { ai, isScripted, model } from './genkit';
import { startReminders } from './reminders';
import { tools } from './tools';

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
The known payees are Savings and Landlord. Before you pay anyone else, ask with confirmPayee whether to add them.
If a transfer's outcome is unknown, say so, and do not offer to send it again.`,
  tools: Object.values(tools),
  maxTurns: 10,
  store: chats.store,
  use: chats.middleware(agents({ agents: ['researcher'] }), compactHistory({ maxTokens: isScripted ? 2000 : 100_000 })),
});

// From here on, this instance can take over the agent's turns.
export const handler = chats.handler(agent);

if (process.env.NEXT_PHASE !== 'phase-production-build') {
  startReminders(agent);
}
