import type { JSX } from 'preact';
import type { Page } from '../answers.js';
import { link, useRoute } from '../route.js';

export const PAGE = 50;

/** One page of a list that has come whole. Its `next` is a position. */
export function pageOf<Item>(all: Item[], after: string | undefined): Page<Item> {
  const start = Number(after) || 0;
  return { items: all.slice(start, start + PAGE), next: start + PAGE < all.length ? String(start + PAGE) : null };
}

/** Links to other pages of the view on show, which takes its page from the parameter `after`. */
export function Pages({ next, onward = 'Next page' }: { next?: string | null; onward?: string }): JSX.Element | null {
  const { view, params } = useRoute();
  if (!params.after && !next) return null;
  return (
    <footer>
      {params.after && <a href={link(view, { ...params, after: null })}>← First page</a>}
      {next && <a href={link(view, { ...params, after: next })}>{onward} →</a>}
    </footer>
  );
}
