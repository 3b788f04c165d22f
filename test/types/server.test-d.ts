import { PGlite } from '@electric-sql/pglite';
import { retry } from '@genkit-ai/middleware';
import { InMemorySessionStore, InMemoryStreamManager, type SessionStore, type StreamManager } from 'genkit/beta';
import { type PostgresStore, postgresStore } from 'genkit-chat-transport/postgres';
import { type ChatList, type ChatListStore, type ChatServer, createChatServer } from 'genkit-chat-transport/server';
import pg from 'pg';
import { expectTypeOf } from 'vitest';
import { agent, ai, chats, type Message, type State, stateSchema } from './agent';

expectTypeOf(chats).toEqualTypeOf<ChatServer<State, { userId: string; plan: string }>>();
expectTypeOf(chats.handler(agent)).toEqualTypeOf<(request: Request) => Promise<Response>>();

export async function inServerCode() {
  const auth = { userId: 'ada', plan: 'pro' };
  const loaded = await chats.loadChat<Message>('id', { agent, auth, needsApproval: ['ask'] });
  expectTypeOf(loaded.messages).toEqualTypeOf<Message[]>();
  expectTypeOf(loaded.custom).toEqualTypeOf<State | undefined>();
  expectTypeOf(await chats.listChats({ limit: 5 }, { auth })).toEqualTypeOf<ChatList>();
  await chats.renameChat('id', 'title', { auth: null });
  // @ts-expect-error It lacks a field that `authenticate` gives.
  await chats.deleteChat('id', { auth: { userId: 'ada' } });
}

export async function withAStoreThatNamesNoState() {
  const untyped = createChatServer({ store: postgresStore(new pg.Pool()), authenticate: () => ({ userId: 'ada' }) });
  const typedAgent = ai.defineAgent({ name: 'a', stateSchema, store: untyped.store, use: untyped.middleware(retry()) });
  untyped.handler(typedAgent);
  await untyped.loadChat('id', { agent: typedAgent });
  await untyped.loadChat<Message>('id', { agent: typedAgent });
  untyped.handler(ai.defineAgent({ name: 'b', store: untyped.store, use: untyped.middleware() }));
}

export function withGenkitsOwnStores() {
  createChatServer({
    store: new InMemorySessionStore(),
    streamManager: new InMemoryStreamManager(),
    onError: console.error,
  });
  // @ts-expect-error A user needs a `userId`.
  createChatServer({ store: new InMemorySessionStore(), authenticate: () => ({ id: 'ada' }) });
  // @ts-expect-error The store is required.
  createChatServer({});
}

export async function withEachDatabase() {
  const store = postgresStore<State>(new pg.Pool());
  expectTypeOf(store).toEqualTypeOf<PostgresStore<State>>();
  expectTypeOf(store).toExtend<SessionStore<State>>();
  expectTypeOf(store).toExtend<ChatListStore>();
  expectTypeOf(store.streamManager).toExtend<StreamManager>();
  ai.defineAgent({ name: 'a', stateSchema, store });
  await postgresStore(await PGlite.create()).close();
  // @ts-expect-error One connection is no pool.
  postgresStore(new pg.Client());
  // @ts-expect-error It takes no URL.
  postgresStore('postgres://');
}
