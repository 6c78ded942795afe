import type { JSX } from 'preact';
import { moment, relative } from '../format.js';

/** A state, in its colour. */
export const Badge = ({ state, text = state }: { state: string; text?: string }): JSX.Element => (
  <span class={`badge ${state}`}>{text}</span>
);

/** How long ago or ahead a time is, with the exact time on hover. */
export const When = ({ time }: { time: string }): JSX.Element => (
  <time dateTime={time} title={moment(time)}>
    {relative(time)}
  </time>
);

/** Stands in for a value that is absent or zero. */
export const None = (): JSX.Element => <span class="faint">–</span>;

/** A bar that is filled to `value` out of `of`. */
export const Bar = ({ value, of }: { value: number; of: number }): JSX.Element => (
  <span class="meter" aria-hidden="true">
    <span style={{ width: `${(100 * value) / (of || 1)}%` }} />
  </span>
);
