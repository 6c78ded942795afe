import { type ComponentChildren, Fragment, type JSX } from 'preact';

export type Fact = [name: string, value: ComponentChildren];

/** Names and their values. One that has no value is left out. */
export function Facts({ of }: { of: Fact[] }): JSX.Element {
  return (
    <dl>
      {of
        .filter(([, value]) => value)
        .map(([name, value], n) => (
          <Fragment key={n}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </Fragment>
        ))}
    </dl>
  );
}

/** A row of large figures, each under its name. */
export function Figures({ of }: { of: Fact[] }): JSX.Element {
  return (
    <dl class="figures">
      {of.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd class="headline">{value}</dd>
        </div>
      ))}
    </dl>
  );
}
