// Turns that the server starts later. With a real PostgreSQL, a scheduler such as pg-boss can take the table's place.
import { z } from 'genkit';
import type { Agent } from 'genkit/beta';
import type { GenkitUIMessage } from 'genkit-chat-transport';
import type { ChatState } from '@/shared';
import { chats } from './chats';
import { ai } from './genkit';
import { database } from './store';

type Reminder = { key: string; chat_id: string; user_id: string; about: string };

declare global {
  var reminderTimer: NodeJS.Timeout | undefined;
}

let hasTable = false;

async function query(sql: string, values?: unknown[]): Promise<Reminder[]> {
  if (!hasTable) {
    await database.query(`create table if not exists reminders
      (key text primary key, chat_id text, user_id text, about text, due_at timestamptz)`);
    hasTable = true;
  }
  return (await database.query(sql, values)).rows as Reminder[];
}

export const remindMe = ai.defineTool(
  {
    name: 'remindMe',
    description: 'Reminds the user of something, within the next hour.',
    inputSchema: z.object({ about: z.string(), seconds: z.number().min(1).max(3600) }),
    outputSchema: z.string(),
    metadata: { idempotent: true },
  },
  async ({ about, seconds }, { context }) => {
    const { chatId, key } = chats.currentCall();
    const values = [key, chatId, context.auth?.userId, about, new Date(Date.now() + seconds * 1000)];
    await query('insert into reminders values ($1, $2, $3, $4, $5) on conflict do nothing', values);
    // The state belongs to this version of the chat, so an edit takes the reminder back.
    ai.currentSession<ChatState>().updateCustom((state) => ({ reminders: [...(state?.reminders ?? []), key] }));
    return 'The reminder is set.';
  },
);

/** Looks for due reminders each second. Next.js loads this module more than once, and the latest takes over. */
export function startReminders(agent: Agent): void {
  async function sendDue() {
    const due = await query('select * from reminders where due_at <= now()');
    await Promise.all(due.map((reminder) => send(reminder, agent)));
  }
  clearInterval(globalThis.reminderTimer);
  globalThis.reminderTimer = setInterval(() => sendDue().catch(console.error), 1000).unref();
}

async function send({ key, chat_id: chatId, user_id: userId, about }: Reminder, agent: Agent): Promise<void> {
  const options = { agent, auth: { userId } };
  const chat = await chats
    .loadChat<GenkitUIMessage<Record<never, never>, ChatState>>(chatId, { ...options, limit: 1 })
    .catch((error) => (error.reason === 'deleted' ? undefined : Promise.reject(error)));
  if (chat?.info?.status === 'running' || chat?.info?.status === 'waiting') {
    return;
  }
  if (chat?.custom?.reminders.includes(key)) {
    const message = { text: `A reminder is due: ${about}`, metadata: { isFromServer: true } };
    await chats.send(chatId, message, { ...options, requestId: key });
  }
  await query('delete from reminders where key = $1', [key]);
}
