import type { Chart as ChartData } from '@/shared';

/** A data part that a tool has written. */
export function Chart({ title, bars }: ChartData) {
  const longest = Math.max(...bars.map(([, value]) => Math.abs(value)));
  return (
    <figure className="card">
      <figcaption>{title}</figcaption>
      <dl className="bars">
        {bars.map(([label, value]) => (
          <div key={label}>
            <dt>{label}</dt>
            <dd>
              <span data-negative={value < 0} style={{ width: `${(Math.abs(value) / longest) * 70 || 0}%` }} />
              {value.toLocaleString('en', { maximumFractionDigits: 20 })}
            </dd>
          </div>
        ))}
      </dl>
    </figure>
  );
}
