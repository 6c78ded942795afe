import type { ComponentChildren, JSX } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import { Brand } from '../parts/brand.js';

export function SignIn({ complaint, enter }: { complaint: string; enter(token: string): void }): JSX.Element {
  const box = useRef<HTMLInputElement>(null);
  useEffect(() => box.current?.focus(), []);
  function submit(event: Event): void {
    event.preventDefault();
    enter(box.current!.value.trim());
  }
  return (
    <main class="gate">
      <form class="panel" onSubmit={submit}>
        <h1>
          <Brand />
        </h1>
        <label>
          Token
          <input ref={box} type="password" required pattern="\s*[!-~]+\s*" autocomplete="current-password" />
        </label>
        {complaint && (
          <p role="alert" class="error">
            {complaint}
          </p>
        )}
        <button type="submit" class="primary">
          Sign in
        </button>
        <p class="muted">
          Use the server's <code>POSTRIDER_TOKEN</code>, or the token that it printed when it started.
        </p>
      </form>
    </main>
  );
}

/** Stands in for the dashboard while something other than a token keeps the caller out. */
export function Obstacle({ title, children }: { title: string; children: ComponentChildren }): JSX.Element {
  return (
    <main class="gate">
      <div class="panel" role="alert">
        <h1>
          <Brand />
        </h1>
        <strong>{title}</strong>
        {children}
      </div>
    </main>
  );
}
