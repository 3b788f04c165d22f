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
  const { loaded, title, isReadOnly = false } = (await load(id).catch(onLoadError)) ?? {};
  return <Chat key={id} id={id} title={title} loaded={loaded} isReadOnly={isReadOnly} isScripted={isScripted} />;
}

async function load(id: string) {
  const auth = await currentVisitor();
  const loaded = await chats.loadChat<ChatMessage>(id, { agent, auth, needsApproval, limit: PAGE_SIZE });
  // `findChats` checks no user, but `loadChat` has.
  const [found] = (await chats.findChats({ metadata: { id } })).chats;
  return { loaded, title: found?.title, isReadOnly: found && found.owner !== auth?.userId };
}

function onLoadError(error: unknown): undefined {
  if (error instanceof GenkitChatError && (error.status === 'PERMISSION_DENIED' || error.reason === 'deleted')) {
    notFound();
  }
  // The browser then loads the chat itself, and offers Retry if that fails too.
  console.error(error);
}
