import { UserFacingError } from 'genkit';
import { cookies } from 'next/headers';
import { isUuid } from '@/catalog';

/** The context of every call to an agent. Genkit checks no ownership, so the store keeps visitors apart by it. */
export async function visitorContext() {
  const uid = (await cookies()).get('visitor')?.value ?? '';
  // The id becomes a folder's name.
  if (!isUuid(uid)) {
    throw new UserFacingError('UNAUTHENTICATED', 'Allow cookies, then reload the page.');
  }
  return { auth: { uid } };
}
