import { notFound, redirect } from 'next/navigation';
import { isAgentName } from '@/catalog';

/** A new chat is a new id. */
export async function GET(_request: Request, { params }: { params: Promise<{ agent: string }> }) {
  const { agent } = await params;
  if (!isAgentName(agent)) {
    notFound();
  }
  redirect(`/${agent}/${crypto.randomUUID()}`);
}
