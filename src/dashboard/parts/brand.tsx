import type { JSX } from 'preact';

export function Brand(): JSX.Element {
  return (
    <span class="brand">
      <svg viewBox="0 0 24 24" aria-hidden="true">
        <rect width="24" height="24" rx="6" />
        <path d="m7 7.5 4.5 4.5-4.5 4.5m6-9 4.5 4.5-4.5 4.5" />
      </svg>
      Postrider
    </span>
  );
}
