import type { VNode } from "preact";
import { Bar, Link, Listing, Status, nameOf } from "./parts";
import { linkTo } from "./route";
import type { NodeRow, PodRow, Room } from "./types";

const round = (n: number): string => String(Math.round(n * 10) / 10);

function Free({ name, room, unit = 1, suffix = "" }: { name: string; room: Room; unit?: number; suffix?: string }): VNode {
  const text = `${round(Math.max(room.has - room.used, 0) / unit)} of ${round(room.has / unit)}${suffix} free`;
  return (
    <div class="room">
      <span>{name}</span>
      <Bar whole={room.has} parts={[[room.used > 0.9 * room.has ? "waiting" : "used", room.used]]} label={`${name}: ${text}`} />
      <span class="quiet">{text}</span>
    </div>
  );
}

/** A node's pods are one stop for Tab. The arrow keys move among them. */
function step(event: KeyboardEvent): void {
  const from = event.target as HTMLElement;
  const to = { ArrowRight: from.nextElementSibling, ArrowLeft: from.previousElementSibling }[event.key];
  if (to instanceof HTMLElement) to.focus();
}

function Pods({ pods }: { pods: PodRow[] }): VNode {
  return (
    <div class="pods" onKeyDown={step}>
      {pods.map((pod, i) => {
        const label = `${nameOf(pod)}: ${pod.status}`;
        return <a key={nameOf(pod)} class={`mark ${pod.health}`} href={linkTo(pod)} tabIndex={i ? -1 : 0} title={label} aria-label={label} />;
      })}
    </div>
  );
}

function Card({ node }: { node: NodeRow }): VNode {
  return (
    <article class="card">
      <header><h2><Link to={node} /></h2><Status of={node} /></header>
      <Free name="CPU" room={node.cpu} unit={1000} />
      <Free name="Memory" room={node.memory} unit={2 ** 30} suffix=" GiB" />
      <Free name="Pods" room={node.slots} />
      <Pods pods={node.pods} />
    </article>
  );
}

export function Nodes(): VNode {
  return (
    <Listing<NodeRow> view="nodes" title="Nodes">
      {(nodes) => <div class="cards">{nodes.map((node) => <Card key={node.name} node={node} />)}</div>}
    </Listing>
  );
}
