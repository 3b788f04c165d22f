import { testOneConversation } from './play';

testOneConversation('postgres', { sequences: 40, alsoPlays: ['switch', 'delete'] });
