import { createChatServer } from 'genkit-chat-transport/server';
import { store } from './store';
import { currentVisitor } from './visitor';

export const chats = createChatServer({
  store,
  files: store.files,
  authenticate: currentVisitor,
  access: ({ chat }) => (chat.metadata.isShared ? 'read' : null),
  needsApproval: ['transferMoney'],
  modelReads: ({ filename }) => !/\.csv$/i.test(filename),
  recovery: true,
  // Short, so that you can watch a turn go on after a crash.
  heartbeatMs: 2000,
});

// In development, each edit would add one more supervisor.
if (process.env.NODE_ENV === 'production' && process.env.NEXT_PHASE !== 'phase-production-build') {
  chats.supervise();
}
