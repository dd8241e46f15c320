import type { VNode } from "preact";
import { useLive } from "./live";
import { Link, Notices, Prose, keyOf } from "./parts";
import type { Answer, Cause } from "./types";

const shownCauses = 100;
const shownAffected = 4;

function Card({ cause }: { cause: Cause }): VNode {
  const affects = cause.affects ?? [];
  return (
    <article class={`card cause ${cause.benign ? "benign" : ""}`}>
      <h2><Link to={cause.at} kind /> {cause.says}.</h2>
      {cause.evidence?.map((line) => <p class="quiet">{line}</p>)}
      {cause.log && <pre>{cause.log.join("\n")}</pre>}
      {affects.length > 0 && (
        <p class="affects">
          <span class="quiet">Affects</span>
          {affects.slice(0, shownAffected).map((ref) => <Link to={ref} kind />)}
          {affects.length > shownAffected && <span class="quiet">and {affects.length - shownAffected} more</span>}
        </p>
      )}
      <ul class="next">{cause.next.map((step) => <li><Prose text={step} /></li>)}</ul>
    </article>
  );
}

export function Causes({ of }: { of: Cause[] }): VNode {
  return (
    <>
      {of.slice(0, shownCauses).map((cause) => <Card key={keyOf(cause.at) + cause.reason} cause={cause} />)}
      {of.length > shownCauses && <p class="quiet">And {of.length - shownCauses} more, which <code>proa why --all</code> lists.</p>}
    </>
  );
}

export function Trouble(): VNode {
  const { data, error } = useLive<Answer>("why");
  return (
    <>
      <div class="heading"><h1>{data ? data.state : "Trouble"}</h1></div>
      <Notices error={error} unread={data?.unread} />
      {data && <Causes of={data.causes} />}
    </>
  );
}
