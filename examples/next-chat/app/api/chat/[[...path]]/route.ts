import { agent, chats } from '@/server/agent';

export const POST = chats.handler(agent);
