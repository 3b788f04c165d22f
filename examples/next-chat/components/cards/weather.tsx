import type { Progress } from '@/shared';
import { Card, type CardProps } from './card';

function isProgress(output: unknown): output is Progress {
  return typeof output === 'object' && output !== null && 'percent' in output;
}

export function WeatherCard(props: CardProps<'getWeather'>) {
  const { input, output } = props.part;
  // While the tool runs, its output is whatever it last passed to `sendChunk`.
  const running = isProgress(output) && (
    <label className="progress muted">
      {output.label}
      <progress value={output.percent} max={100} />
    </label>
  );
  const done = output && (
    <div className="weather">
      <span className="figure">{output.celsius} °C</span>
      <span className="muted">
        {output.sky}, {output.humidity}% humidity, wind {output.windKmh} km/h
      </span>
    </div>
  );
  return <Card {...props} title={input?.city ? `Weather in ${input.city}` : 'Weather'} views={{ running, done }} />;
}
