// Each entry exports the types that its signatures name, and none has decayed to `any`.
import type * as sdk from 'ai';
import type * as root from 'genkit-chat-transport';
import type * as client from 'genkit-chat-transport/client';
import type * as postgres from 'genkit-chat-transport/postgres';
import type * as react from 'genkit-chat-transport/react';
import type * as server from 'genkit-chat-transport/server';
import { expectTypeOf } from 'vitest';

type Transport = client.GenkitChatTransport;

expectTypeOf<client.UIMessage>().toEqualTypeOf<sdk.UIMessage>();
expectTypeOf<client.UIMessageChunk>().toEqualTypeOf<sdk.UIMessageChunk>();
expectTypeOf<Transport>().toExtend<client.ChatTransport<sdk.UIMessage>>();
expectTypeOf<
  ConstructorParameters<typeof client.GenkitChatTransport>[0]
>().toEqualTypeOf<client.GenkitChatTransportConfig>();
expectTypeOf<Storage>().toExtend<client.TurnStorage>();
expectTypeOf<Transport['loadChat']>().returns.resolves.toEqualTypeOf<client.LoadedChat>();
expectTypeOf<Transport['listChats']>().returns.resolves.toEqualTypeOf<client.ChatList>();
expectTypeOf<client.ChatList['chats']>().toEqualTypeOf<client.ChatSummary[]>();
expectTypeOf<client.ChatSummary['updatedAt']>().toBeString();
expectTypeOf<client.ListChatsOptions['limit']>().toEqualTypeOf<number | undefined>();
expectTypeOf<client.RetryOptions['maxAttempts']>().toEqualTypeOf<number | undefined>();
expectTypeOf<client.AnswerMetadata['stopped']>().toEqualTypeOf<boolean | undefined>();
expectTypeOf<client.AnswerMetadata['version']>().toEqualTypeOf<{ index: number; count: number } | undefined>();
expectTypeOf<client.Artifact['parts']>().toExtend<client.GenkitPart[] | undefined>();
expectTypeOf<client.GenkitMessage['content']>().toEqualTypeOf<client.GenkitPart[]>();
expectTypeOf<string[]>().toExtend<client.NeedsApproval>();
expectTypeOf<client.Interrupt>().not.toBeAny();
expectTypeOf<client.Snapshot>().not.toBeAny();
expectTypeOf<client.RestartInterruptOutput>().toHaveProperty('__genkitVercelAiRestart__');

expectTypeOf<root.GenkitUIMessage>().toEqualTypeOf<client.GenkitUIMessage>();
expectTypeOf<root.GenkitChatTransportConfig>().toEqualTypeOf<client.GenkitChatTransportConfig>();
expectTypeOf<typeof root.extractResolvedToolResults>().returns.toEqualTypeOf<root.ResolvedToolResult[]>();
expectTypeOf<root.GenerateOptionsFromUI>().toHaveProperty('messages');
expectTypeOf<root.UIMessageStreamOptions>().toHaveProperty('originalMessages');
expectTypeOf<root.GenkitStreamSource>().not.toBeAny();

expectTypeOf<server.ChatAuth>().toEqualTypeOf<{ userId: string }>();
expectTypeOf<server.ChatServerOptions>().toHaveProperty('authenticate');
expectTypeOf<server.ChatList>().toEqualTypeOf<client.ChatList>();
expectTypeOf<server.ChatSummary>().toEqualTypeOf<client.ChatSummary>();
expectTypeOf<server.ListChatsOptions>().toEqualTypeOf<client.ListChatsOptions>();

expectTypeOf<Parameters<typeof postgres.postgresStore>[0]>().toEqualTypeOf<postgres.PoolLike | postgres.PGliteLike>();

expectTypeOf<react.QueuedMessage['id']>().toBeString();
expectTypeOf<react.UseGenkitChatOptions['transport']>().toEqualTypeOf<Transport>();
