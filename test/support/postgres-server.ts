import { as, byHeader, serveChats } from './chat-server';
import { emptyDatabase } from './database';

export const ann = { config: as('ann') };
export const auth = (userId) => ({ auth: { userId } });

/** A chat server with users on a database, by default an empty one. `another(script, options)` starts one more instance on it. */
export async function serveWithDatabase(script, options?, given?) {
  const database = given ?? (await emptyDatabase());
  async function another(ownScript = script, ownOptions?) {
    const { hasFiles, ...rest } = { ...options, ...ownOptions };
    const store = rest.store ?? database.openStore();
    await store.getSnapshot({ sessionId: 'makes the tables' });
    return serveChats(ownScript, { store, authenticate: byHeader, ...(hasFiles && { files: store.files }), ...rest });
  }
  return { ...(await another()), ...database, another };
}
