import { FileSessionStore } from 'genkit/beta';
import { completeToolCalls, rewindable } from 'genkit-chat-transport';
import type { AgentName } from '@/catalog';
import { ai, model } from './genkit';
import { type ChatState, stateSchema, tools } from './tools';

function defineAgent(name: AgentName, system: string, toolNames: (keyof typeof tools)[]) {
  const store = new FileSessionStore<ChatState>(process.env.CHATS_DIR ?? '.chats', {
    snapshotPathPrefix: (options) => `${options?.context?.auth?.uid}/${name}`,
  });
  return ai.defineAgent({
    name,
    model,
    system,
    stateSchema,
    tools: toolNames.map((toolName) => tools[toolName]),
    store: rewindable(store),
    use: [completeToolCalls()],
  });
}

export const agents = {
  weather: defineAgent('weather', 'You are a weather assistant. Answer briefly, in Markdown.', [
    'getWeather',
    'getTimeZone',
  ]),
  banking: defineAgent(
    'banking',
    'You are a bank assistant. The known payees are Savings and Landlord. Before you pay anyone else, ask with userApproval whether to add them.',
    ['userApproval', 'transferMoney', 'getExchangeRate'],
  ),
};
