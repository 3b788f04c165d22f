import { GenkitChatError } from 'genkit-chat-transport';
import { notFound } from 'next/navigation';
import { Chat } from '@/components/chat';
import { agent } from '@/server/agent';
import { chats } from '@/server/chats';
import { isScripted } from '@/server/genkit';
import type { ChatMessage } from '@/server/tools';
import { currentVisitor } from '@/server/visitor';
import { isUuid, needsApproval, PAGE_SIZE } from '@/shared';

export default async function Page({ params }: { params: Promise<{ id: string }> }) {
  const { id } = await params;
  if (!isUuid(id)) {
    notFound();
  }
  const auth = await currentVisitor();
  const loaded = await chats
    .loadChat<ChatMessage>(id, { agent, auth, needsApproval, limit: PAGE_SIZE })
    .catch((error: unknown) => {
      if (error instanceof GenkitChatError && error.status === 'PERMISSION_DENIED') {
        notFound();
      }
      // The browser then loads the chat itself, and offers Retry if that fails too.
      console.error(error);
      return undefined;
    });
  // Only the owner can write, so every question is theirs.
  const author = loaded?.messages.find(({ role }) => role === 'user')?.metadata?.genkit?.author;
  const isReadOnly = author !== undefined && author !== auth?.userId;
  return <Chat key={id} id={id} loaded={loaded} isReadOnly={isReadOnly} isScripted={isScripted} />;
}
