import type { ComponentChildren, JSX } from 'preact';
import type { Answers, Delivery } from '../answers.js';
import { link, type Params } from '../route.js';
import { None } from './marks.js';
import { type Column, Table } from './table.js';

export const PAGE = 50;

interface Props {
  page: Answers['deliveries'];
  /** The view that it stands in, for the links to other pages. */
  view: string;
  params: Params;
  /** They follow the columns that every list has. */
  columns: Column<Delivery>[];
  empty: JSX.Element;
}

const toMessage = ({ messageId, topic }: Delivery): ComponentChildren => (
  <a href={link('message', { id: messageId })}>{topic}</a>
);

/** One page of deliveries, each leading to its message. */
export function Deliveries({ page, view, params, columns, empty }: Props): JSX.Element {
  return (
    <>
      <Table
        rows={page.items}
        identify={({ id }) => id}
        empty={empty}
        columns={[
          ['Message', toMessage, 'name'],
          ['Key', ({ key }) => (key ? <code>{key}</code> : <None />), 'name'],
          ['Tenant', ({ tenant }) => tenant ?? <None />, 'name minor'],
          ['Queue', ({ queue }) => queue, 'name'],
          ...columns,
        ]}
      />
      {(params.after || page.next) && (
        <footer>
          {params.after && <a href={link(view, { ...params, after: null })}>← First page</a>}
          {page.next && <a href={link(view, { ...params, after: page.next })}>Next page →</a>}
        </footer>
      )}
    </>
  );
}
