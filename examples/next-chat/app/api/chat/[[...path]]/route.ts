import { agent } from '@/server/agent';
import { chats } from '@/server/chats';

export const POST = chats.handler(agent);
export const GET = POST;
