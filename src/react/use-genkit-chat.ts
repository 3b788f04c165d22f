'use client';

import { Chat, type UseChatHelpers, type UseChatOptions, useChat } from '@ai-sdk/react';
import type { UIMessage } from 'ai';
import { useEffect, useMemo, useSyncExternalStore } from 'react';
import { GenkitChat } from './genkit-chat';
import { type GenkitChatOptions, type GenkitChatState, statusOf } from './types';

/** The options of `useChat`, with `id` and `transport` required. It always resumes, and makes its own `chat`. */
export type UseGenkitChatOptions<UI_MESSAGE extends UIMessage = UIMessage> = GenkitChatOptions<UI_MESSAGE> &
  Omit<UseChatOptions<UI_MESSAGE>, 'chat' | 'resume'>;

/** All that `useChat` gives, and what the hook adds. */
export type UseGenkitChatHelpers<UI_MESSAGE extends UIMessage = UIMessage> = UseChatHelpers<UI_MESSAGE> &
  Omit<GenkitChatState<UI_MESSAGE>, 'problem' | 'isJoining'> &
  Pick<GenkitChat<UI_MESSAGE>, 'retry' | 'unqueue' | 'switchVersion'>;

/**
 * `useChat` for a Genkit agent, with no glue left to write. It loads the chat, joins a running turn, sends answers to
 * tool calls by itself, queues messages, and keeps up with other tabs and devices.
 *
 * @example
 * const transport = new GenkitChatTransport({ url: '/api/chat' });
 * const { messages, sendMessage, stop, error, retry } = useGenkitChat({ id, transport });
 */
export function useGenkitChat<UI_MESSAGE extends UIMessage = UIMessage>(
  options: UseGenkitChatOptions<UI_MESSAGE>,
): UseGenkitChatHelpers<UI_MESSAGE> {
  // A chat lives as long as its id, and reads the latest options itself.
  const genkitChat = useMemo(
    () => new GenkitChat<UI_MESSAGE, Chat<UI_MESSAGE>>(options, (init) => new Chat(init)),
    [options.id],
  );
  genkitChat.options = options;
  useEffect(() => genkitChat.attach(), [genkitChat]);

  const helpers = useChat<UI_MESSAGE>({ ...options, chat: genkitChat.chat, resume: false });
  const { problem, isJoining, ...state } = useSyncExternalStore(
    genkitChat.subscribe,
    genkitChat.getState,
    genkitChat.getState,
  );
  const { sendMessage, regenerate, resumeStream, stop, clearError, retry, unqueue, switchVersion } = genkitChat;
  const isStreaming = helpers.status === 'submitted' || helpers.status === 'streaming';
  // Looking for a failed question on the server takes a moment, and its error stays on the screen meanwhile.
  const showsJoin = isJoining && !isStreaming && problem?.kind !== 'turn';
  return {
    ...helpers,
    // Throttled, the SDK's copy would still be empty when `isLoading` turns false.
    messages: isStreaming ? helpers.messages : genkitChat.chat.messages,
    ...state,
    ...statusOf(showsJoin ? 'submitted' : helpers.status, problem),
    ...{ sendMessage, regenerate, resumeStream, stop, clearError, retry, unqueue, switchVersion },
  };
}
