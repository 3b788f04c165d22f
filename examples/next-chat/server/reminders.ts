import { z } from 'genkit';
import type { Agent } from 'genkit/beta';
import { chats } from './chats';
import { ai } from './genkit';

/** A tool that has the server start a turn later. A timer dies with its process, so use your own scheduler in its place. */
export function defineRemindMe(agentOf: () => Agent) {
  return ai.defineTool(
    {
      name: 'remindMe',
      description: 'Reminds the user of something, within the next hour.',
      inputSchema: z.object({ about: z.string(), seconds: z.number().min(1).max(3600) }),
      outputSchema: z.string(),
    },
    async ({ about, seconds }, { context }) => {
      const { chatId, key } = chats.currentCall();
      const options = { agent: agentOf(), auth: { userId: String(context.auth?.userId) } };
      async function remind() {
        // A send would bring a deleted chat back.
        const { messages } = await chats.loadChat(chatId, { ...options, limit: 1 });
        if (messages.length > 0) {
          const message = { text: `A reminder is due: ${about}`, metadata: { isFromServer: true } };
          await chats.send(chatId, message, { ...options, requestId: key });
        }
      }
      setTimeout(() => remind().catch(console.error), seconds * 1000);
      return 'The reminder is set.';
    },
  );
}
