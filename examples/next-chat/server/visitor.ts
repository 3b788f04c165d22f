import { createHash } from 'node:crypto';
import { cookies } from 'next/headers';
import { isUuid } from '@/shared';

/** Put your own sign-in here. The cookie is a secret, so only its hash is stored. */
export async function currentVisitor() {
  const secret = (await cookies()).get('visitor')?.value ?? '';
  return isUuid(secret) ? { userId: createHash('sha256').update(secret).digest('base64url') } : null;
}
