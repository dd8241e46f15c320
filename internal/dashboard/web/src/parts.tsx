// Small parts that several views use.
import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { useLive } from "./live";
import { linkTo } from "./route";
import type { Judged, Ref, Table } from "./types";

export const nameOf = ({ namespace, name }: Ref): string => (namespace ? `${namespace}/${name}` : name);
export const keyOf = (ref: Ref): string => `${ref.kind} ${nameOf(ref)}`;

/** Every name on the page leads to why that object is as it is. */
export function Link({ to, kind }: { to: Ref; kind?: boolean }): VNode {
  return <a href={linkTo(to)}>{kind ? keyOf(to) : nameOf(to)}</a>;
}

export function Status({ of }: { of: Judged }): VNode {
  const troubled = of.health === "unwell" || of.health === "waiting";
  return (
    <span class="status">
      <i class={`mark ${of.health}`} />
      <span>{of.status}</span>
      {troubled && <a class="why" href={linkTo(of)} aria-label={`Why is ${keyOf(of)} unwell?`}>Why?</a>}
    </span>
  );
}

/** Shows what stands between backquotes as code. */
export function Prose({ text }: { text: string }): VNode {
  return <>{text.split("`").map((part, i) => (i % 2 ? <code>{part}</code> : part))}</>;
}

export function Notices({ error, unread }: { error?: string; unread?: string[] }): VNode {
  return (
    <>
      {error && <p class="notice unwell" role="alert"><Prose text={error} /></p>}
      {unread?.length ? <p class="notice waiting">Not read: {unread.join("; ")}.</p> : null}
    </>
  );
}

interface ListingProps<Row> {
  view: string;
  title: string;
  children: (rows: Row[]) => ComponentChildren;
}

const step = 100;

/** A view with a filter. The server filters, and sends only the rows that are shown. */
export function Listing<Row>({ view, title, children }: ListingProps<Row>): VNode {
  const [filter, setFilter] = useState("");
  const [limit, setLimit] = useState(step);
  const { data, error } = useLive<Table<Row>>(view, { filter, limit: String(limit) });
  return (
    <>
      <div class="heading">
        <h1>{title}</h1>
        <span class="quiet" role="status">{data && (data.rows.length < data.total ? `${data.rows.length} of ${data.total}` : data.total)}</span>
        <input type="search" aria-label="Filter" placeholder="Filter  ( / )" value={filter} onInput={(e) => setFilter(e.currentTarget.value)} />
      </div>
      <Notices error={error} unread={data?.unread} />
      {data && (data.total ? children(data.rows) : <p class="quiet">{filter ? "Nothing matches." : "There are none."}</p>)}
      {data && data.rows.length < data.total && data.rows.length >= limit && (
        <button class="more" onClick={() => setLimit(limit * 2)}>Show more</button>
      )}
    </>
  );
}

export function Grid({ heads, children }: { heads: string[]; children: ComponentChildren }): VNode {
  return (
    <table>
      <thead><tr>{heads.map((head) => <th scope="col">{head}</th>)}</tr></thead>
      <tbody>{children}</tbody>
    </table>
  );
}

/** A bar of segments, each as long as its share of the whole. */
export function Bar({ whole, parts, label }: { whole: number; parts: [style: string, amount: number][]; label: string }): VNode {
  return (
    <div class="bar" role="img" aria-label={label} title={label}>
      {parts.map(([style, amount]) => <i class={style} style={{ width: `${(100 * amount) / (whole || 1)}%` }} />)}
    </div>
  );
}
