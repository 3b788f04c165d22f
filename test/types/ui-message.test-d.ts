import { useChat } from '@ai-sdk/react';
import { type ChatTransport, isStaticToolUIPart, type ToolUIPart, type UIMessage } from 'ai';
import { genkit, InMemorySessionStore, z } from 'genkit/beta';
import {
  completeToolCalls,
  mapGenkitMessageToUI,
  mapUIMessageToGenkit,
  messagesFromSnapshot,
  rewindable,
  toGenerateOptions,
  toUIMessageStream,
} from 'genkit-chat-transport';
import {
  GenkitChatError,
  GenkitChatTransport,
  type GenkitUIMessage,
  getInterrupt,
  restartInterrupt,
} from 'genkit-chat-transport/client';
import { expectTypeOf } from 'vitest';

const ai = genkit({});
const schemas = {
  description: '',
  inputSchema: z.object({ city: z.string() }),
  outputSchema: z.object({ celsius: z.number() }),
};
const tools = {
  getWeather: ai.defineTool({ name: 'getWeather', ...schemas }, async () => ({ celsius: 1 })),
  drawMap: ai.defineTool({ name: 'drawMap', multipart: true, ...schemas }, async () => ({ output: { celsius: 1 } })),
  ask: ai.defineInterrupt({ name: 'ask', description: '', inputSchema: z.string(), outputSchema: z.boolean() }),
};
interface State {
  step: number;
}
type Message = GenkitUIMessage<typeof tools, State>;

const transport = new GenkitChatTransport<Message>({
  url: '/',
  storage: localStorage,
  headers: async () => new Headers(),
});

/** Stands for a ready-made component, such as those of AI Elements. */
declare function ToolHeader(props: { type: ToolUIPart['type']; state: ToolUIPart['state']; part: ToolUIPart }): void;

export function App() {
  const chat = useChat<Message>({
    transport,
    onData(part) {
      if (part.type === 'data-custom') {
        expectTypeOf(part.data).toEqualTypeOf<State>();
      }
      if (part.type === 'data-artifact') {
        expectTypeOf(part.data.name).toEqualTypeOf<string | undefined>();
      }
    },
    onToolCall({ toolCall }) {
      if (!toolCall.dynamic && toolCall.toolName === 'ask') {
        expectTypeOf(toolCall.input).toEqualTypeOf<string>();
      }
    },
  });

  for (const { parts, metadata } of chat.messages) {
    expectTypeOf(metadata?.genkit?.snapshotId).toEqualTypeOf<string | undefined>();
    for (const part of parts) {
      getInterrupt(part);
      if (isStaticToolUIPart(part)) {
        ToolHeader({ type: part.type, state: part.state, part });
      }
      if (part.type === 'tool-drawMap') {
        expectTypeOf(part.output?.celsius).toEqualTypeOf<number | undefined>();
      }
      if (part.type === 'tool-getWeather' && part.state === 'input-streaming') {
        expectTypeOf(part.input?.city).toEqualTypeOf<string | undefined>();
      }
      if (part.type === 'tool-getWeather' && part.state === 'output-available') {
        expectTypeOf(part.input.city).toEqualTypeOf<string>();
        expectTypeOf(part.output.celsius).toEqualTypeOf<number>();
        // @ts-expect-error: a misspelt field
        part.output.celcius;
      }
      // @ts-expect-error: a misspelt tool
      part.type === 'tool-getWether';
    }
  }

  chat.addToolOutput({ tool: 'ask', toolCallId: '', output: true });
  chat.addToolOutput({ tool: 'ask', toolCallId: '', output: restartInterrupt() });
  chat.addToolOutput({ tool: 'getWeather', toolCallId: '', output: restartInterrupt({ by: 'me' }) });
  // @ts-expect-error: the wrong output
  chat.addToolOutput({ tool: 'ask', toolCallId: '', output: 'yes' });
  // @ts-expect-error: a misspelt tool
  chat.addToolOutput({ tool: 'aks', toolCallId: '', output: true });
  chat.sendMessage({ text: '', metadata: { page: '/cart' } });

  // A transport without a type argument fits both a typed chat and a plain one.
  useChat<Message>({ transport: new GenkitChatTransport({ url: '/' }) });
  useChat({ transport: new GenkitChatTransport({ url: '/' }), messages: messagesFromSnapshot(undefined) });
}

expectTypeOf(transport).toExtend<ChatTransport<Message>>();
expectTypeOf((await transport.loadChat('')).messages).toEqualTypeOf<Message[]>();
expectTypeOf((await transport.loadChat('')).custom).toEqualTypeOf<State | undefined>();
declare const thrown: unknown;
if (thrown instanceof GenkitChatError) {
  expectTypeOf(thrown.status).toEqualTypeOf<string>();
}

// The server helpers fit Genkit's own types.
declare const messages: Message[];
declare const message: UIMessage;
const agent = ai.defineAgent({
  name: '',
  store: rewindable(new InMemorySessionStore<State>()),
  use: [completeToolCalls()],
});
const snapshot = await agent.getSnapshotData({ sessionId: '' });
expectTypeOf(messagesFromSnapshot<Message>(snapshot)).toEqualTypeOf<Message[]>();
messagesFromSnapshot(snapshot?.state?.messages ?? []);
mapGenkitMessageToUI(mapUIMessageToGenkit(message));
toUIMessageStream(ai.generateStream({ ...toGenerateOptions(messages) }), { originalMessages: messages });
toUIMessageStream(ai.defineFlow({ name: '', streamSchema: z.string() }, async () => '').stream());
