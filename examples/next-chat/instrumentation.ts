/** Next.js may not load a module until a request needs it, and a turn that a deploy has cut off should not wait for one. */
export async function register() {
  if (process.env.NEXT_RUNTIME === 'nodejs' && process.env.NODE_ENV === 'production') {
    await import('./server/agent');
  }
}
