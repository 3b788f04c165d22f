import { redirect } from 'next/navigation';

export function GET() {
  redirect(`/chat/${crypto.randomUUID()}`);
}
