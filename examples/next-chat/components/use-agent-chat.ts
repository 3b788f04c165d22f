import { useChat } from '@ai-sdk/react';
import { lastAssistantMessageIsCompleteWithApprovalResponses, lastAssistantMessageIsCompleteWithToolCalls } from 'ai';
import { GenkitChatTransport } from 'genkit-chat-transport/client';
import { useEffect, useMemo, useState } from 'react';
import { type AgentName, needsApproval } from '@/catalog';
import type { ChatMessage, ChatState } from '@/server/tools';

export type AgentChat = ReturnType<typeof useAgentChat>;

export function useAgentChat(agent: AgentName, id: string, restored: ChatMessage[]) {
  const transport = useMemo(
    () => new GenkitChatTransport<ChatMessage>({ url: `/api/${agent}`, needsApproval }),
    [agent],
  );
  const [state, setState] = useState<ChatState>();

  const chat = useChat<ChatMessage>({
    id,
    transport,
    messages: restored,
    resume: true,
    sendAutomaticallyWhen: (options) =>
      lastAssistantMessageIsCompleteWithToolCalls(options) ||
      lastAssistantMessageIsCompleteWithApprovalResponses(options),
    onData(part) {
      if (part.type === 'data-custom') {
        setState(part.data);
      }
    },
    onToolCall({ toolCall }) {
      if (toolCall.toolName === 'getTimeZone') {
        shareTimeZone(toolCall.toolCallId);
      }
    },
  });

  // The server restored what it has stored. A question that is still being answered is known only here.
  const { setMessages } = chat;
  useEffect(() => setMessages((messages) => transport.withTurnInFlight(id, messages)), [transport, id, setMessages]);

  function shareTimeZone(toolCallId: string): void {
    const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
    const time = new Date().toLocaleTimeString([], { timeStyle: 'short' });
    void chat.addToolOutput({ tool: 'getTimeZone', toolCallId, output: { timeZone, time } });
  }

  /** A failed answer to a call is sent again; regenerating would ask for it anew. */
  function retry(): void {
    const hasOpenCalls = chat.messages.at(-1)?.metadata?.genkit?.open?.length;
    void (hasOpenCalls ? chat.sendMessage() : chat.regenerate());
  }

  return { ...chat, state, shareTimeZone, retry, isBusy: chat.status === 'submitted' || chat.status === 'streaming' };
}
