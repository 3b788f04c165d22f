import { GenkitChatError } from 'genkit-chat-transport';
import { notFound } from 'next/navigation';
import { Chat } from '@/components/chat';
import { agent } from '@/server/agent';
import { chats } from '@/server/chats';
import { isScripted } from '@/server/genkit';
import type { ChatMessage } from '@/server/tools';
import { currentVisitor } from '@/server/visitor';
import { isUuid, PAGE_SIZE } from '@/shared';

export default async function Page({ params }: { params: Promise<{ id: string }> }) {
  const { id } = await params;
  if (!isUuid(id)) {
    notFound();
  }
  const auth = await currentVisitor();
  const loaded = await chats.loadChat<ChatMessage>(id, { agent, auth, limit: PAGE_SIZE }).catch(onLoadError);
  return <Chat key={id} id={id} loaded={loaded} isScripted={isScripted} />;
}

function onLoadError(error: unknown): undefined {
  if (error instanceof GenkitChatError && (error.status === 'PERMISSION_DENIED' || error.reason === 'deleted')) {
    notFound();
  }
  // The browser then loads the chat itself, and offers Retry if that fails too.
  console.error(error);
}
