'use client';

import { Chat, type UseChatHelpers, type UseChatOptions } from '@ai-sdk/react';
import type { UIMessage } from 'ai';
import { useCallback, useEffect, useMemo } from 'react';
import { GenkitChat } from '../hook/genkit-chat';
import type { GenkitChatOptions, GenkitChatState } from '../hook/options';
import { withDraft } from '../hook/screen';
import { useStore } from './use-store';

/** The options of `useChat`, with `id` and `transport` required. It always resumes, and makes its own `chat`. */
export type UseGenkitChatOptions<UI_MESSAGE extends UIMessage = UIMessage> = GenkitChatOptions<UI_MESSAGE> &
  Omit<UseChatOptions<UI_MESSAGE>, 'chat' | 'resume'>;

/** All that `useChat` gives but the queue of `ai` 7, and what the hook adds. */
export type UseGenkitChatHelpers<UI_MESSAGE extends UIMessage = UIMessage> = Omit<
  UseChatHelpers<UI_MESSAGE>,
  `experimental_${string}` | 'sendMessage'
> &
  Omit<GenkitChatState<UI_MESSAGE>, 'draft'> &
  Pick<GenkitChat<UI_MESSAGE>, 'sendMessage' | 'retry' | 'unqueue' | 'switchVersion' | 'loadOlder'>;

/**
 * `useChat` for a Genkit agent, with no glue left to write. It loads the chat, joins a running turn, sends answers to
 * tool calls by itself, keeps what has not reached the server, and keeps up with other tabs and devices.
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
  useEffect(() => genkitChat.attach(), [genkitChat, options.live]);

  const { chat, subscribe, getState } = genkitChat;
  // `ai` 7 has renamed the option.
  const waitMs = ('throttle' in options && Number(options.throttle)) || options.experimental_throttle;
  const onMessages = useCallback(
    (listener: () => void) => chat['~registerMessagesCallback'](listener, waitMs),
    [chat, waitMs],
  );
  const shown = useStore(
    onMessages,
    () => chat.messages,
    () => chat.status !== 'streaming',
  );
  const sdkStatus = useStore(
    chat['~registerStatusCallback'],
    () => chat.status,
    () => true,
  );
  const { draft, status, ...state } = useStore(subscribe, getState, differsInMoreThanStream);
  const messages = useMemo(() => withDraft(shown, draft), [shown, draft]);
  const { sendMessage, regenerate, setMessages, resumeStream, stop, clearError } = genkitChat;
  const { retry, unqueue, switchVersion, loadOlder } = genkitChat;
  const { id, addToolOutput, addToolResult, addToolApprovalResponse } = chat;
  return {
    ...{ id, addToolOutput, addToolResult, addToolApprovalResponse },
    ...state,
    messages,
    // The answer is not on the screen until the SDK has read its first chunk.
    status: status === 'streaming' && sdkStatus !== 'streaming' ? 'submitted' : status,
    ...{ sendMessage, regenerate, setMessages, resumeStream, stop, clearError },
    ...{ retry, unqueue, switchVersion, loadOlder },
  };
}

function differsInMoreThanStream<State extends object>(before: State, after: State): boolean {
  return Object.entries(after).some(
    ([name, value]) => name !== 'custom' && name !== 'artifacts' && value !== Reflect.get(before, name),
  );
}
