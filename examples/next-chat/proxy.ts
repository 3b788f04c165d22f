import { type NextRequest, NextResponse } from 'next/server';
import { isUuid } from './shared';

/** Stands in for a sign-in: each browser gets a secret cookie, which owns its chats. */
export function proxy(request: NextRequest) {
  if (isUuid(request.cookies.get('visitor')?.value ?? '')) {
    return NextResponse.next();
  }
  const visitor = crypto.randomUUID();
  request.cookies.set('visitor', visitor);
  const response = NextResponse.next({ request });
  response.cookies.set('visitor', visitor, { httpOnly: true, sameSite: 'lax', maxAge: 365 * 24 * 3600 });
  return response;
}

export const config = { matcher: '/((?!api|_next|icon).*)' };
