import type { UseChatHelpers } from '@ai-sdk/react';
import type { ChatStatus, UIMessage } from 'ai';
import { DefaultChatTransport } from 'ai';
import { type Artifact, GenkitChatTransport, type LoadedChat, restartInterrupt } from 'genkit-chat-transport/client';
import {
  type QueuedMessage,
  type UseGenkitChatHelpers,
  type UseGenkitChatOptions,
  useGenkitChat,
} from 'genkit-chat-transport/react';
import { expectTypeOf } from 'vitest';
import type { Message, State } from './agent';

const id = 'id';
const transport = new GenkitChatTransport<Message>({ url: '/' });

export function TypedFromItsTransport() {
  const chat = useGenkitChat({
    id,
    transport,
    experimental_throttle: 50,
    onFinish: ({ message }) => void expectTypeOf(message).toEqualTypeOf<Message>(),
    onData(part) {
      if (part.type === 'data-custom') {
        expectTypeOf(part.data).toEqualTypeOf<State>();
      }
    },
    onToolCall({ toolCall }) {
      if (!toolCall.dynamic && toolCall.toolName === 'getWeather') {
        expectTypeOf(toolCall.input).toEqualTypeOf<{ city: string }>();
      }
    },
  });
  expectTypeOf(chat).toEqualTypeOf<UseGenkitChatHelpers<Message>>();
  expectTypeOf(chat).toExtend<Omit<UseChatHelpers<Message>, `experimental_${string}`>>();
  expectTypeOf(chat).not.toHaveProperty('experimental_queue');
  expectTypeOf(chat.messages).toEqualTypeOf<Message[]>();
  expectTypeOf(chat.status).toEqualTypeOf<ChatStatus>();
  expectTypeOf(chat.custom).toEqualTypeOf<State | undefined>();
  expectTypeOf(chat.artifacts).toEqualTypeOf<Artifact[]>();
  expectTypeOf(chat.queue).toEqualTypeOf<QueuedMessage<Message>[]>();
  expectTypeOf(chat.isLoading).toBeBoolean();
  expectTypeOf(chat.isReconnecting).toBeBoolean();
  expectTypeOf(chat.retry).toEqualTypeOf<() => Promise<void>>();
  expectTypeOf(chat.unqueue).toEqualTypeOf<(id: string) => void>();
  expectTypeOf(chat.switchVersion).toEqualTypeOf<(messageId: string, index: number) => Promise<void>>();
  expectTypeOf(chat).not.toHaveProperty('problem');
  expectTypeOf(chat).not.toHaveProperty('isJoining');

  chat.addToolOutput({ tool: 'ask', toolCallId: '', output: true });
  chat.addToolOutput({ tool: 'ask', toolCallId: '', output: restartInterrupt() });
  // @ts-expect-error The tool's output is a boolean.
  chat.addToolOutput({ tool: 'ask', toolCallId: '', output: 'yes' });
}

export function WithAChatFromTheServer(loaded: LoadedChat<Message>) {
  expectTypeOf(useGenkitChat({ id, transport, ...loaded }).messages).toEqualTypeOf<Message[]>();
  // @ts-expect-error The state has another shape.
  useGenkitChat({ id, transport, custom: { step: 'one' } });
}

export function WithAGreeting() {
  const chat = useGenkitChat({
    id,
    transport,
    messages: [{ id: 'hi', role: 'assistant', parts: [{ type: 'text', text: 'Hi' }] }],
  });
  expectTypeOf(chat.messages).toEqualTypeOf<Message[]>();
}

export function Untyped() {
  const chat = useGenkitChat({ id, transport: new GenkitChatTransport({ url: '/' }) });
  expectTypeOf(chat.messages).toEqualTypeOf<UIMessage[]>();
  expectTypeOf(chat.custom).toBeUnknown();
}

export function Wrapped(options: Omit<UseGenkitChatOptions<Message>, 'transport'>) {
  expectTypeOf(useGenkitChat({ ...options, transport }).messages).toEqualTypeOf<Message[]>();
}

export function Misused() {
  // @ts-expect-error A chat needs an id.
  useGenkitChat({ transport });
  // @ts-expect-error Only our transport can load a chat.
  useGenkitChat({ id, transport: new DefaultChatTransport() });
  // @ts-expect-error It always resumes.
  useGenkitChat({ id, transport, resume: true });
}
