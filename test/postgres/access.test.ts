// Every path and method, for every level of access, during a turn and after it.
import { describe, expect, test } from 'vitest';
import { actions } from '../../src/server/handler';
import { hold, request } from '../support/agent';
import { until } from '../support/chat';
import { asking, picture, postOptions } from '../support/chat-requests';
import { as, newTab, openTab, untilStopped } from '../support/chat-server';
import { ann, auth, serveWithDatabase } from '../support/postgres-server';

const LEVELS = ['stranger', 'read', 'write', 'manage'];
const access = ({ auth: { userId } }) => (userId === 'stranger' ? null : userId);

async function statusOf(responding) {
  const response = await responding;
  await response.body?.cancel();
  return response.status;
}
const post = (path, bodyOf, headersOf?) => (scene, user) =>
  statusOf(fetch(`${scene.url}/${path}`, postOptions(bodyOf(scene), { ...(user && { user }), ...headersOf?.(scene) })));
const action = (path, dataOf?) => post(path, (scene) => ({ data: { sessionId: scene.id, ...dataOf?.(scene) } }));
const file = (method) => (scene, user) => statusOf(fetch(scene.fileUrl, { method, ...(user && as(user)) }));
const method = (call) => (scene, user) =>
  call(scene, { agent: scene.agent, ...(user && auth(user)) }).then(
    () => 200,
    ({ httpStatus }) => httpStatus,
  );

/** The level that each way in needs. A name begins with its path, or with `chats.` and its method. */
const ROWS = {
  getSnapshot: ['read', action('getSnapshot')],
  'getSnapshot by snapshot id': ['read', post('getSnapshot', ({ snapshotId }) => ({ data: { snapshotId } }))],
  watch: ['read', action('watch')],
  'a join': [
    'read',
    post(
      '',
      () => ({}),
      ({ streamId }) => ({ 'x-genkit-stream-id': streamId }),
    ),
  ],
  'a file by GET': ['read', file('GET')],
  'a file by HEAD': ['read', file('HEAD')],
  'a turn': ['write', post('', ({ id }) => asking('hi', id))],
  'a turn by snapshot id': ['write', post('', ({ snapshotId }) => ({ ...asking('hi'), init: { snapshotId } }))],
  stop: ['write', action('stop')],
  steer: ['write', action('steer', () => ({ requestId: 'ahead', by: 'mine', isWanted: true }))],
  switchVersion: ['write', action('switchVersion', ({ answerId }) => ({ messageId: answerId, index: 0 }))],
  renameChat: ['manage', action('renameChat', () => ({ title: 'Mine' }))],
  deleteChat: ['manage', action('deleteChat')],
  'chats.loadChat': ['read', method(({ chats, id }, options) => chats.loadChat(id, options))],
  'chats.send': [
    'write',
    method(({ chats, id, pause }, options) => {
      const sending = chats.send(id, { text: 'hi' }, options);
      pause.release();
      return sending;
    }),
  ],
  'chats.stop': ['write', method(({ chats, id }, options) => chats.stop(id, options))],
  'chats.renameChat': ['manage', method(({ chats, id }, options) => chats.renameChat(id, 'Mine', options))],
  'chats.updateChat': ['manage', method(({ chats, id }, options) => chats.updateChat(id, { metadata: {} }, options))],
  'chats.updateChat of the state': [
    'write',
    method(({ chats, id, pause }, options) => {
      const updating = chats.updateChat(id, { custom: {} }, options);
      pause.release();
      return updating;
    }),
  ],
  'chats.createChat from its files': [
    'read',
    method(({ chats, fileUrl }, options) => {
      const messages = [{ id: 'q', role: 'user', parts: [{ ...picture, url: fileUrl }] }];
      return chats.createChat(crypto.randomUUID(), { messages }, options);
    }),
  ],
  'chats.deleteChat': ['manage', method(({ chats, id }, options) => chats.deleteChat(id, options))],
};
/** These are not about one chat. */
const OTHER_METHODS = 'store middleware plugin currentCall write handler recover drain supervise findChats listChats';

/** Ann's chat, with a file and two versions of an answer. */
async function setScene(moment, { hasOwner = true } = {}) {
  const pause = hold();
  const replies = ['a1', 'a2', ['Once', pause]];
  const server = await serveWithDatabase(() => replies.shift() ?? 'More.', { access, hasFiles: true });
  const scene = { ...server, pause };
  const maker = hasOwner ? server : await server.another(undefined, { authenticate: undefined, access: undefined });
  const tapped = async (...args) => {
    const response = await fetch(...args);
    scene.streamId = response.headers.get('x-genkit-stream-id') ?? scene.streamId;
    return response;
  };
  const chat = newTab(maker, { ...ann.config, fetch: tapped });
  await chat.sendMessage({ text: 'q1', files: [picture] });
  await chat.regenerate();
  const [question, answer] = (await chat.via.loadChat(chat.id)).messages;
  const turn = chat.say('q2');
  await chat.shows('Once');
  if (moment === 'after') {
    pause.release();
    await turn;
  }
  const { snapshotId } = answer.metadata.genkit;
  return Object.assign(scene, {
    id: chat.id,
    fileUrl: question.parts[0].url.replace(maker.url, server.url),
    answerId: answer.id,
    snapshotId,
    turn,
  });
}

test('every path and every method has a row', async () => {
  const { chats } = await serveWithDatabase([]);
  const methods = Object.keys(chats).filter((name) => !OTHER_METHODS.split(' ').includes(name));
  const paths = Object.keys(actions).filter((path) => path !== 'listChats');
  expect(Object.keys(ROWS).map((name) => name.split(' ')[0])).toEqual(
    expect.arrayContaining([...paths, ...methods.map((name) => `chats.${name}`)]),
  );
});

describe.each(['during', 'after'])('%s a turn', (moment) => {
  test.each(Object.entries(ROWS))('%s', async (name, [needed, call]) => {
    const scene = await setScene(moment);
    const rank = LEVELS.indexOf(needed);
    expect(await call(scene, undefined)).toBe(401);
    for (const user of LEVELS.slice(0, rank)) {
      expect([user, await call(scene, user)]).toEqual([user, 403]);
    }
    expect(scene.prompts).toHaveLength(3);
    for (const user of [...LEVELS.slice(rank), 'ann']) {
      const isBusy = name === 'switchVersion' && moment === 'during';
      expect([user, await call(scene, user)]).toEqual([user, isBusy ? 409 : 200]);
    }
    scene.pause.release();
    await scene.turn;
    await scene.chats.drain();
  });
});

describe('a chat without an owner', () => {
  test.each(Object.entries(ROWS))('%s', async (_, [needed, call]) => {
    const scene = await setScene('after', { hasOwner: false });
    for (const user of ['ann', ...LEVELS.slice(0, LEVELS.indexOf(needed))]) {
      expect([user, await call(scene, user)]).toEqual([user, 403]);
    }
    expect(await call(scene, needed)).toBe(200);
    await scene.chats.drain();
  });

  test('belongs to whoever recordChat names first, whoever writes to it next', async () => {
    const { id, store, chats, agent } = await setScene('after', { hasOwner: false });
    for (const owner of ['ann', 'stranger']) {
      await store.recordChat({ id, owner, agent: 'agent', title: 'q1' });
    }
    await expect(chats.loadChat(id, { agent, ...auth('stranger') })).rejects.toMatchObject({ httpStatus: 403 });
    await (await chats.send(id, { text: 'hi' }, { agent, ...auth('write') })).answer;
    expect((await chats.findChats()).chats).toMatchObject([{ id, owner: 'ann' }]);
    await expect(chats.deleteChat(id, auth('write'))).rejects.toMatchObject({ httpStatus: 403 });
  });
});

test('a deleted chat is not found in any way, by anyone, and there is nothing left to stop or delete', async () => {
  const scene = await setScene('after');
  await scene.chats.deleteChat(scene.id, auth('ann'));
  for (const [name, [, call]] of Object.entries(ROWS)) {
    // An import names its bad message.
    const refusal = name.includes('createChat') ? 400 : 404;
    const status = /stop|delete/.test(name) ? 200 : refusal;
    expect([name, await call(scene, 'ann'), await call(scene, 'stranger')]).toEqual([name, status, status]);
  }
});

describe('access that ends', () => {
  test("ends a reader's stream on any instance, and the owner's goes on", async () => {
    let level = 'read';
    const pause = hold();
    const server = await serveWithDatabase([['Shared.', pause, ' Secret.']], { access: () => level, heartbeatMs: 300 });
    const owner = newTab(server, ann.config);
    const turn = owner.say('plans');
    await owner.shows('Shared.');
    const readers = await Promise.all([server, await server.another()].map((each) => openTab(each, owner, as('bob'))));
    const reading = readers.map((reader) => reader.resumeStream());
    await Promise.all(readers.map((reader) => reader.shows('Shared.')));
    level = null;
    await Promise.all(reading);
    pause.release();
    await turn;
    expect([owner, ...readers].map(({ answer }) => answer)).toEqual(['Shared. Secret.', 'Shared.', 'Shared.']);
  });

  async function sendAsGuest(reply, options) {
    const server = await serveWithDatabase(['Hello.', reply, 'Done.'], options);
    const { id } = await newTab(server, ann.config).say('hi');
    await (await server.chats.send(id, { text: 'go' }, { agent: server.agent, ...auth('gus') })).answer.catch(() => {});
    return { ...server, last: (await openTab(server, { id }, ann.config)).lastMessage };
  }

  test("stops a guest's turn at a heartbeat", async () => {
    let level = 'write';
    const revoke = () => {
      level = 'read';
    };
    const { last } = await sendAsGuest(['Once', revoke, untilStopped()], { access: () => level, heartbeatMs: 300 });
    expect(last.metadata.genkit.stopped).toBe(true);
  });

  test('starts no tool for them, however far off the heartbeat is', async () => {
    let level = 'write';
    const revoke = () => {
      level = null;
    };
    const { last, runs } = await sendAsGuest([revoke, request('identity', {})], {
      access: () => level,
    });
    expect([runs, last.parts.at(-1).resultProviderMetadata.genkit.outcome]).toEqual([[], 'not-run']);
  });

  test('stops nothing if access throws', async () => {
    let isDown = false;
    const access = () => (isDown ? Promise.reject(new Error('down')) : 'write');
    const goDown = () => {
      isDown = true;
    };
    const { ran } = await sendAsGuest([goDown, request('identity', {})], { access });
    expect(ran()).toEqual(['identity']);
  });
});

test.each(['GET', 'PUT', 'PATCH', 'DELETE'])('%s reaches no action', async (verb) => {
  const { url } = await serveWithDatabase([]);
  for (const path of ['', ...Object.keys(actions)]) {
    expect(await statusOf(fetch(`${url}/${path}`, { method: verb, ...as('ann') }))).toBe(405);
  }
});

test("a list holds only the user's own chats", async () => {
  const { chats } = await setScene('after');
  const lists = await Promise.all([...LEVELS, 'ann'].map((user) => chats.listChats({}, auth(user))));
  expect(lists.map((list) => list.chats.length)).toEqual([0, 0, 0, 0, 1]);
});

test("a teammate's turn runs as them and names them, and the owner stays", async () => {
  const users = [];
  const beforeTool = (_name, _input, { context }) => users.push(context.auth.userId);
  const server = await serveWithDatabase(['a1', request('identity', {}), 'a2'], { access, agent: { beforeTool } });
  const { id, via, messages } = await newTab(server, ann.config).say('q1');
  await newTab(server, as('write'), { id, messages }).sendMessage({
    text: 'q2',
    metadata: { genkit: { author: 'ann' } },
  });
  const questions = (await via.loadChat(id)).messages.filter(({ role }) => role === 'user');
  expect([questions.map(({ metadata }) => metadata.genkit.author), users]).toEqual([['ann', 'write'], ['write']]);
  expect((await server.chats.findChats()).chats).toMatchObject([{ id, owner: 'ann' }]);
});

test('a regenerate does not make a teammate the author of a question that had none', async () => {
  const before = await serveWithDatabase(() => 'Fine.');
  const { id, via, messages } = await newTab(before, ann.config).say('q1');
  await newTab(await before.another(undefined, { access }), as('write'), { id, messages }).regenerate();
  const [question, answer] = (await via.loadChat(id)).messages;
  expect([question.metadata?.genkit?.author, answer.metadata.genkit.version.count]).toEqual([undefined, 2]);
});

test('a standing request tells nothing more once its user has lost access', async () => {
  let level = 'read';
  const server = await serveWithDatabase(() => 'Fine.', { access: () => level });
  const chat = await newTab(server, ann.config).say('q1');
  const response = await fetch(`${server.url}/watch`, postOptions({ data: { sessionId: chat.id } }, { user: 'bob' }));
  let heard;
  response.text().then((text) => (heard = text));
  level = null;
  await chat.say('q2');
  await until(() => expect(heard?.match(/data:/g)).toHaveLength(1));
});
