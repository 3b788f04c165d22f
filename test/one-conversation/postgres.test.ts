import { testOneConversation } from './play';

testOneConversation('postgres', { sequences: 40, alsoPlays: ['switch', 'delete'] });
testOneConversation('postgres', { sequences: 25, alsoPlays: ['switch', 'attach', 'compacted'], isLong: true });
