import fc from 'fast-check';
import { expect, test } from 'vitest';
import { actions, Conversation } from './own-route';

const runs = Number(process.env.SEQUENCES ?? 30);

test.each([
  ['a rewindable store', true],
  ['no store', false],
])(
  'screen, model and restore stay one conversation, with %s',
  { timeout: 60_000 + runs * 2000 },
  async (_, hasStore) => {
    const played = {};
    await fc.assert(
      fc.asyncProperty(fc.array(actions, { minLength: 4, maxLength: 12 }), async (sequence) => {
        const conversation = await Conversation.start(hasStore);
        try {
          for (const action of sequence) {
            for (const name of await conversation.play(action)) {
              played[name] = (played[name] ?? 0) + 1;
            }
            await conversation.check();
          }
        } finally {
          conversation.end();
        }
      }),
      { seed: Number(process.env.SEED ?? 1), numRuns: runs },
    );
    if (process.env.SEQUENCES) {
      console.log(played);
    }
    expect(Object.keys(played)).toEqual(
      expect.arrayContaining([
        'send',
        'answer',
        'approve',
        'deny',
        'regenerate',
        'edit',
        'reload',
        'fail',
        'stop',
        'drop',
      ]),
    );
  },
);
