import { appRoute } from '@genkit-ai/next';
import { notFound } from 'next/navigation';
import type { NextRequest } from 'next/server';
import { isAgentName } from '@/catalog';
import { agents } from '@/server/agents';
import { streamManager } from '@/server/genkit';
import { visitorContext } from '@/server/visitor';

export async function POST(request: NextRequest, { params }: { params: Promise<{ agent: string }> }) {
  const { agent } = await params;
  if (!isAgentName(agent)) {
    notFound();
  }
  return appRoute(agents[agent], { contextProvider: visitorContext, streamManager })(request);
}
