import type { JSX } from 'preact';
import type { Params } from '../route.js';
import { useSession } from '../session.js';

/** Each field of a filter starts from its parameter in the address. */
interface Field {
  label: string;
  name: string;
  params: Params;
}

export function TextField({ label, name, params, example }: Field & { example?: string }): JSX.Element {
  return (
    <label>
      {label}
      <input key={params[name]} name={name} defaultValue={params[name]} placeholder={example} autocapitalize="off" />
    </label>
  );
}

/** Choosing submits the form. */
export function Choice({ label, name, params, among }: Field & { among: string[] }): JSX.Element {
  const chosen = params[name] ?? '';
  return (
    <label>
      {label}
      <select name={name} value={chosen} onChange={(event) => event.currentTarget.form?.requestSubmit()}>
        {[...new Set(['', ...among, chosen])].map((value) => (
          <option key={value} value={value}>
            {value || 'Any'}
          </option>
        ))}
      </select>
    </label>
  );
}

export function QueueChoice({ params }: { params: Params }): JSX.Element {
  const names = useSession().queues.value?.items.map(({ name }) => name) ?? [];
  return <Choice label="Queue" name="queue" params={params} among={names} />;
}
