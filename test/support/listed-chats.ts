import { linesOf } from './agent';
import { textOf, transportTo } from './chat';
import { as, byHeader, newTab, openTab, serveChats } from './chat-server';
import { emptyDatabase } from './database';

/** A model whose answers are numbered, so that no two are alike. */
export function numbered() {
  let count = 0;
  return () => `answer ${++count}`;
}

export const lastLineOf = (prompt) => linesOf(prompt).at(-1);
export const textsOf = ({ messages }) => messages.map(textOf);

/** What a signed-in user has: a transport, new tabs, and tabs that load a chat. */
export function userOf(server, name) {
  return {
    via: transportTo(server, { needsApproval: ['pay'], ...as(name) }),
    newTab: (init?) => newTab(server, as(name), init),
    openTab: (chat) => openTab(server, chat, as(name)),
  };
}

/** A chat server with users, on an empty database. `another()` starts one more instance on it. */
export async function serveOnPostgres(script = numbered(), options?) {
  const database = await emptyDatabase();
  async function another(own?, ownScript = script) {
    const server = await serveChats(ownScript, {
      store: database.openStore(),
      authenticate: byHeader,
      ...options,
      ...own,
    });
    return { ...server, ann: userOf(server, 'ann'), bob: userOf(server, 'bob') };
  }
  return { ...(await another()), ...database, another };
}
