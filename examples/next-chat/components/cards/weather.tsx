import { Card, type CardProps } from './card';

const ICONS = { sunny: '☀️', cloudy: '☁️', rainy: '🌧️' };

export function WeatherCard(props: CardProps<'getWeather'>) {
  const { part, chat } = props;
  const city = part.input?.city;
  const progress = city ? chat.state?.progress[city] : undefined;
  const running = progress && (
    <label className="progress muted">
      {progress.label}
      <progress value={progress.percent} max={100} />
    </label>
  );
  const done = part.state === 'output-available' && (
    <div className="weather">
      <span className="figure">
        <span aria-hidden>{ICONS[part.output.sky]}</span> {part.output.celsius} °C
      </span>
      <span className="muted">
        {part.output.sky}, {part.output.humidity}% humidity, wind {part.output.windKmh} km/h
      </span>
    </div>
  );
  return <Card {...props} title={city ? `Weather in ${city}` : 'Weather'} views={{ running, done }} />;
}
