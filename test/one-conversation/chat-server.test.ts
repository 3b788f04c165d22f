import { testOneConversation } from './play';

testOneConversation('memory', { sequences: 40 });
