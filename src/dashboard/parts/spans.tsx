import type { JSX } from 'preact';
import { link, type Params, useRoute } from '../route.js';

const [MINUTE, HOUR] = [60_000, 3_600_000];

/** The lengths of time that a chart can cover, each with the length of one bar. */
const SPANS = [
  { name: 'hour', span: HOUR, step: MINUTE },
  { name: 'day', span: 24 * HOUR, step: HOUR / 2 },
  { name: 'week', span: 168 * HOUR, step: 3 * HOUR },
] as const;

export const spanOf = (params: Params): (typeof SPANS)[number] =>
  SPANS.find(({ name }) => name === params.span) ?? SPANS[0];

/** Chooses the span of the view on show. */
export function SpanTabs(): JSX.Element {
  const { view, params } = useRoute();
  return (
    <div class="tabs">
      {SPANS.map(({ name }) => (
        <a key={name} href={link(view, { ...params, span: name })} aria-current={name === spanOf(params).name}>
          {name}
        </a>
      ))}
    </div>
  );
}
