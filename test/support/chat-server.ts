import { getRequestListener } from '@hono/node-server';
import { createChatServer } from 'genkit-chat-transport/server';
import { onTestFinished } from 'vitest';
import { defineAgent, genkitBeta } from './agent';
import { chatWith, MemoryStorage, reload, transportTo } from './chat';
import { serve } from './http';

const OWN_TURN_STORE = Symbol.for('genkit-chat-transport.turnStore');

/** Once `life.isOver`, no call of `target` has an effect or returns, as in a process that has died. */
function mortal(target, life) {
  return new Proxy(target, {
    get(_, key) {
      const value = target[key];
      if (key === OWN_TURN_STORE) {
        const turns = value?.(target);
        return turns && (() => mortal(turns, life));
      }
      if (typeof value !== 'function') {
        return key === 'streamManager' && value ? mortal(value, life) : value;
      }
      return (...args) => {
        if (life.isOver) {
          return new Promise(() => {});
        }
        const result = value.apply(target, args);
        life.calls.add(result);
        Promise.allSettled([result]).then(() => life.calls.delete(result));
        return key === 'open' ? result.then((writer) => mortal(writer, life)) : result;
      };
    },
  });
}

export const serveHandler = (handler) => serve(getRequestListener(handler, { overrideGlobalObjects: false }));

/**
 * One instance of the chat server over HTTP, with a real agent whose model plays `script`.
 * `use` is the app's own middleware, and `agent` goes to `defineAgent`. The rest goes to `createChatServer`.
 */
export async function serveChats(
  script,
  { store = new genkitBeta.InMemorySessionStore(), streamManager, use = [], agent, ...options } = {},
) {
  const life = { isOver: false, calls: new Set() };
  const errors = [];
  const chats = createChatServer({
    store: mortal(store, life),
    streamManager: streamManager && mortal(streamManager, life),
    onError: (error) => void errors.push(error),
    ...options,
  });
  const defined = defineAgent(script, { store: chats.store, use: chats.middleware(...use), ...agent });
  const handler = chats.handler(defined.agent);
  const http = await serveHandler(handler);
  function kill() {
    life.isOver = true;
    http.drop();
  }
  /** What an instance had sent to the store before it died may still arrive there. */
  const lastCalls = () => Promise.allSettled(life.calls);
  onTestFinished(kill);
  return { ...defined, ...http, chats, store, handler, errors, kill, lastCalls };
}

/** Signs a user in by the `user` header. */
export const byHeader = ({ headers }) => (headers.has('user') ? { userId: headers.get('user') } : null);
export const as = (user) => ({ headers: { user } });

const tabConfig = (config) => ({
  needsApproval: ['pay'],
  storage: new MemoryStorage(),
  reconnect: { initialDelayMs: 1 },
  ...config,
});

/** A browser tab with a new chat. `via` is its transport. */
export function newTab(server, config?, init?) {
  const own = tabConfig(config);
  return Object.assign(chatWith(server, own, init), { via: transportTo(server, own) });
}

/** Another tab, or another device, that has loaded the chat. */
export async function openTab(server, chat, config?, init?) {
  const own = tabConfig(config);
  return Object.assign(await reload(server, chat, own, init), { via: transportTo(server, own) });
}

/** A place in a reply that waits until the turn is stopped and then throws, as a provider's SDK does. */
export function untilStopped() {
  const point = async ({ abortSignal }) => {
    point.isReached = true;
    if (!abortSignal.aborted) {
      await new Promise((resolve) => abortSignal.addEventListener('abort', resolve));
    }
    point.isStopped = true;
    throw abortSignal.reason;
  };
  return point;
}
