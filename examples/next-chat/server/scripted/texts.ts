export const CLOUDS = `## Three clouds to know

A cloud forms when rising air cools until its water vapour condenses. Its **height** and **shape** tell you what comes next.

| Cloud | Looks like | What to expect |
| --- | --- | --- |
| Cirrus | Thin streaks, very high | A change within a day or two |
| Cumulus | Cotton heaps with flat bases | Fair weather, unless they tower |
| Stratus | One grey sheet | Drizzle and little sun |

To read the sky:

1. Look at the lowest layer first.
2. Note which way it moves.
3. Look again in an hour, since clouds that thicken and sink bring rain.`;

export const CLOUDS_REASONING = 'A table compares the kinds best. After it, a few steps will show how to use them.';

export const REPORT = `Night trains save a night in a hotel, and arrive in the middle of town. Sleeper cabins sell out
weeks ahead in summer, so book those first. A couchette costs less, and is shared with up to five others.`;

export const OUTAGE = {
  before: 'This answer starts well, and then the model',
  after: ' comes back. The retry went on from where it had failed.',
};

export const TIPS = [
  'Roll your clothes: they take less room, and crease less.',
  'Keep a photo of your passport somewhere other than your phone.',
  'Pay in the local currency when a card terminal offers you the choice.',
  'Take an empty bottle through security, and fill it at the gate.',
];

export const HELP =
  'I am a scripted model, and I could not read that. Try the *weather in Oslo*, *send $20 to Savings*, or a *travel tip*.';

export const SUMMARY = 'The user has been trying the examples. A real model would note what was said.';

export const TOUR = ['Oslo', 'Berlin', 'Vienna', 'Rome', 'Lisbon'];
