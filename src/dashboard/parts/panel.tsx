import type { ComponentChildren, JSX } from 'preact';
import { moment } from '../format.js';
import type { Live } from '../live.js';

type Children = { children?: ComponentChildren };

/** A titled card. `aside` stands at the far end of the title. */
export function Panel(props: Children & { title: ComponentChildren; aside?: ComponentChildren }): JSX.Element {
  return (
    <section class="panel">
      <header>
        <h2>{props.title}</h2>
        <div class="aside">{props.aside}</div>
      </header>
      {props.children}
    </section>
  );
}

/** Says that there is nothing to show, and what to do about it. */
export function Empty({ title, children }: Children & { title: string }): JSX.Element {
  return (
    <div class="empty">
      <strong>{title}</strong>
      <p>{children}</p>
    </div>
  );
}

/** Shows an answer once it has come. While no newer one comes, the last one stays, faded and under its date. */
export function Loaded<T>({ from, children }: { from: Live<T>; children(value: T): ComponentChildren }): JSX.Element {
  const { value, error, oldSince } = from;
  return (
    <>
      {error && (
        <p role="alert" class="error">
          {error.message} {error.isTemporary && <span class="muted">Trying again every few seconds.</span>}
        </p>
      )}
      {oldSince && <p class="dated">Not up to date. As of {moment(oldSince)}.</p>}
      {value !== undefined && children(value)}
      {value === undefined && !error && (
        <p class="empty loading" aria-busy="true">
          Loading…
        </p>
      )}
    </>
  );
}
