import type { FileUIPart } from 'ai';
import { keepFocus } from './focus';
import type { Content } from './use-draft';

const TABLE: FileUIPart = {
  type: 'file',
  filename: 'trip.csv',
  mediaType: 'text/csv',
  url: `data:text/csv;base64,${btoa('Category,Dollars\nTrains,240\nHotels,410\nFood,96.5\nTrains,85\nMuseums,54')}`,
};

const SUGGESTIONS = [
  { text: 'Compare the weather in Oslo and Nairobi', shows: 'Tools with live progress' },
  { text: 'Send $250 to Savings', shows: 'Approval' },
  { text: 'Tell me about clouds', shows: 'Reasoning and Markdown' },
  { text: 'What does my card cost abroad?', shows: 'Sources' },
  { text: 'Research night trains', shows: 'A sub-agent' },
  { text: 'Chart this file', shows: 'A tool that reads a file, and draws', files: [TABLE] },
  { text: 'Plan a tour of Europe', shows: 'A long job: type, and press Steer' },
  { text: 'Give me a travel tip', shows: 'Regenerate it for versions, or fork it' },
  { text: 'What time is it here?', shows: 'A tool in the browser' },
  { text: 'Exchange rate from GBP to JPY', shows: 'A tool that asks first' },
  { text: 'Remind me in ten seconds to stretch', shows: 'A turn that the server starts' },
  { text: 'Pay $40 to Corner Bakery', shows: 'Two questions in a row' },
  { text: 'Simulate an outage', shows: 'A failure, and Retry' },
];

interface Props {
  isScripted: boolean;
  onPick(message: Content): void;
}

export function Welcome({ isScripted, onPick }: Props) {
  return (
    <div className="welcome">
      <h1>How can I help?</h1>
      <p className="muted">
        {isScripted ? 'A scripted model answers. Set GEMINI_API_KEY for a real one.' : 'Gemini answers.'} The money is
        play money.
      </p>
      <ul className="suggestions">
        {SUGGESTIONS.map(({ shows, ...message }) => (
          <li key={message.text}>
            <button
              type="button"
              onClick={() => {
                onPick({ files: [], ...message });
                keepFocus();
              }}
            >
              {message.text}
              <small className="muted">{shows}</small>
            </button>
          </li>
        ))}
      </ul>
    </div>
  );
}
