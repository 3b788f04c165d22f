import { GenkitChatTransport, type GenkitUIMessage } from 'genkit-chat-transport/client';
import { useGenkitChat } from 'genkit-chat-transport/react';
import { expectTypeOf } from 'vitest';
import { agent, chats, type State } from './agent';

interface DataParts {
  chart: { values: number[] };
  toast: string;
}
interface Metadata {
  cost: number;
}
type Message = GenkitUIMessage<Record<never, never>, State, DataParts, Metadata>;

export function onTheServer() {
  chats.write<Message>({ type: 'data-chart', id: 'sales', data: { values: [1] } });
  chats.write<Message>({ type: 'data-toast', data: 'Saved', transient: true });
  chats.write<Message>({ type: 'message-metadata', messageMetadata: { cost: 1 } });
  chats.write<Message>({ type: 'file', url: 'data:,', mediaType: 'text/csv', filename: 'a.csv' });
  chats.write({ type: 'data-anything', data: 1 });
  chats.write({ type: 'message-metadata', messageMetadata: { anything: 1 } });
  // @ts-expect-error A chart's data is no text.
  chats.write<Message>({ type: 'data-chart', data: 'Saved' });
  // @ts-expect-error The message has no such part.
  chats.write<Message>({ type: 'data-map', data: {} });
  // @ts-expect-error That name is the library's.
  chats.write<Message>({ type: 'data-artifact', data: { parts: [] } });
  // @ts-expect-error A cost is a number.
  chats.write<Message>({ type: 'message-metadata', messageMetadata: { cost: 'low' } });
  // @ts-expect-error That key is the library's.
  chats.write<Message>({ type: 'message-metadata', messageMetadata: { genkit: {} } });
}

export async function withoutATurn(custom: State) {
  const caller = { agent, auth: { userId: 'ada', plan: 'pro' } };
  await chats.createChat('fork', await chats.loadChat<Message>('id', caller), caller);
  await chats.updateChat('id', { custom }, caller);
  await chats.updateChat('id', { metadata: { isPinned: true } });
  // @ts-expect-error That is not the agent's state.
  await chats.updateChat('id', { custom: 'text' }, caller);
  // @ts-expect-error A change of state needs the agent.
  await chats.updateChat('id', { custom });
}

export function OnTheScreen() {
  const { messages, info, sendMessage } = useGenkitChat({
    id: 'id',
    transport: new GenkitChatTransport<Message>({ url: '/' }),
    onData: (part) => part.type === 'data-toast' && expectTypeOf(part.data).toEqualTypeOf<string>(),
  });
  for (const { parts, metadata } of messages) {
    expectTypeOf(metadata?.cost).toEqualTypeOf<number | undefined>();
    expectTypeOf(metadata?.genkit?.steered).toEqualTypeOf<boolean | undefined>();
    expectTypeOf(parts.find((part) => part.type === 'data-chart')?.data).toEqualTypeOf<
      DataParts['chart'] | undefined
    >();
  }
  expectTypeOf(info?.access).toEqualTypeOf<'read' | 'write' | 'manage' | undefined>();
  void sendMessage({ text: 'Use euros' }, { steer: true });
}
