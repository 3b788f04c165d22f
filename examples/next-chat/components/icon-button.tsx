import type { ComponentProps } from 'react';

const PATHS = {
  attach: 'M12 5v14M5 12h14',
  close: 'M6 6l12 12M18 6L6 18',
  delete: 'M5 7h14M10 7V4h4v3M7 7l1 13h8l1-13',
  edit: 'M5 19l1-4L16 5l3 3L9 18zM14 7l3 3',
  fork: 'M7 4v16M7 14h4a6 6 0 0 0 6-6V4M14 7l3-3 3 3',
  menu: 'M4 7h16M4 12h16M4 17h16',
  next: 'M9 6l6 6-6 6',
  previous: 'M15 6l-6 6 6 6',
  regenerate: 'M19 13a7 7 0 1 1-2-6l2 2M19 4v5h-5',
  send: 'M12 19V5M6 11l6-6 6 6',
  share: 'M12 15V4M8 8l4-4 4 4M5 13v7h14v-7',
  stop: 'M8 8h8v8H8z',
};

interface Props extends ComponentProps<'button'> {
  icon: keyof typeof PATHS;
  label: string;
}

export function IconButton({ icon, label, className = '', ...props }: Props) {
  return (
    <button type="button" className={`icon ${className}`} aria-label={label} title={label} {...props}>
      <svg viewBox="0 0 24 24" aria-hidden="true" fill={icon === 'stop' ? 'currentColor' : 'none'}>
        <path d={PATHS[icon]} />
      </svg>
    </button>
  );
}
