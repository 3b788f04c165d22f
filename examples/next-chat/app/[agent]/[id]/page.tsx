import { messagesFromSnapshot } from 'genkit-chat-transport';
import { notFound } from 'next/navigation';
import { isAgentName, isUuid, needsApproval } from '@/catalog';
import { Chat } from '@/components/chat';
import { Header } from '@/components/header';
import { agents } from '@/server/agents';
import { isScripted } from '@/server/genkit';
import type { ChatMessage } from '@/server/tools';
import { visitorContext } from '@/server/visitor';

export default async function ChatPage({ params }: { params: Promise<{ agent: string; id: string }> }) {
  const { agent, id } = await params;
  if (!isAgentName(agent) || !isUuid(id)) {
    notFound();
  }
  const snapshot = await agents[agent].getSnapshotData({ sessionId: id, context: await visitorContext() });
  return (
    <>
      <Header agent={agent} isScripted={isScripted} />
      <Chat agent={agent} id={id} restored={messagesFromSnapshot<ChatMessage>(snapshot, { needsApproval })} />
    </>
  );
}
