import { GenkitChatError } from 'genkit-chat-transport';
import { notFound } from 'next/navigation';
import { Chat } from '@/components/chat';
import { agent, chats } from '@/server/agent';
import { isScripted } from '@/server/genkit';
import type { ChatMessage } from '@/server/tools';
import { currentVisitor } from '@/server/visitor';
import { isUuid, needsApproval } from '@/shared';

export default async function Page({ params }: { params: Promise<{ id: string }> }) {
  const { id } = await params;
  if (!isUuid(id)) {
    notFound();
  }
  const auth = await currentVisitor();
  const loaded = await chats.loadChat<ChatMessage>(id, { agent, auth, needsApproval }).catch((error: unknown) => {
    if (error instanceof GenkitChatError && error.status === 'PERMISSION_DENIED') {
      notFound();
    }
    // The browser then loads the chat itself, and offers Retry if that fails too.
    console.error(error);
  });
  return <Chat key={id} id={id} messages={loaded?.messages} isScripted={isScripted} />;
}
