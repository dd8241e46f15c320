// The views that are tables.
import type { VNode } from "preact";
import { Bar, Grid, Link, Listing, Status, keyOf } from "./parts";
import type { DefinitionRow, EventRow, PodRow, VersionRow, WorkloadRow } from "./types";

function Rollout({ of }: { of: WorkloadRow }): VNode {
  // The old pods are taken to be the ready ones, which a rollout sees to.
  const fresh = Math.min(Math.max(of.ready - of.old, 0), of.updated);
  return (
    <Bar
      whole={Math.max(of.wanted, of.old + of.updated)}
      parts={[["well", fresh], ["waiting", of.updated - fresh], ["done", of.old]]}
      label={`${fresh} new and ready, ${of.updated - fresh} new and not ready, ${of.old} old`}
    />
  );
}

export function Workloads(): VNode {
  const row = (w: WorkloadRow): VNode => (
    <tr key={keyOf(w)}>
      <td><Link to={w} /></td>
      <td class="quiet">{w.kind}</td>
      <td>{w.kind !== "CronJob" && `${w.ready}/${w.wanted}`}</td>
      <td>{w.kind !== "CronJob" && <Rollout of={w} />}</td>
      <td><Status of={w} /></td>
    </tr>
  );
  return (
    <Listing<WorkloadRow> view="workloads" title="Workloads">
      {(rows) => <Grid heads={["Name", "Kind", "Ready", "Rollout", "Status"]}>{rows.map(row)}</Grid>}
    </Listing>
  );
}

export function Pods(): VNode {
  const row = (pod: PodRow): VNode => (
    <tr key={keyOf(pod)}>
      <td><Link to={pod} /></td>
      <td><Status of={pod} /></td>
      <td>{pod.restarts}</td>
      <td>{pod.node && <Link to={{ kind: "Node", name: pod.node }} />}</td>
    </tr>
  );
  return (
    <Listing<PodRow> view="pods" title="Pods">
      {(rows) => <Grid heads={["Name", "Status", "Restarts", "Node"]}>{rows.map(row)}</Grid>}
    </Listing>
  );
}

export function Events(): VNode {
  const row = (event: EventRow): VNode => (
    <tr key={event.id}>
      <td class="quiet tight"><time dateTime={event.at} title={event.at}>{new Date(event.at).toLocaleTimeString()}</time></td>
      <td class="tight"><span class="status"><i class={`mark ${event.warning ? "waiting" : "done"}`} />{event.reason}</span></td>
      <td><Link to={event.about} kind /></td>
      <td>{event.message}{event.count > 1 && <span class="quiet"> ×{event.count}</span>}</td>
    </tr>
  );
  return (
    <Listing<EventRow> view="events" title="Events">
      {(rows) => <Grid heads={["Time", "Reason", "Object", "Message"]}>{rows.map(row)}</Grid>}
    </Listing>
  );
}

function Version({ of }: { of: VersionRow }): VNode {
  const notes = [of.storage && "storage", of.stored && !of.storage && "still stored", !of.served && "not served", of.deprecated && "deprecated"].filter(Boolean);
  return <span class="tag">{of.name}{notes.length > 0 && <span class="quiet"> {notes.join(", ")}</span>}</span>;
}

export function Definitions(): VNode {
  const row = (definition: DefinitionRow): VNode => (
    <tr key={definition.name}>
      <td><Link to={definition} /></td>
      <td>{definition.versions.map((version) => <Version of={version} />)}</td>
      <td>{definition.conversion}</td>
      <td><Status of={definition} /></td>
    </tr>
  );
  return (
    <Listing<DefinitionRow> view="definitions" title="Custom resource definitions">
      {(rows) => <Grid heads={["Name", "Versions", "Conversion", "Health"]}>{rows.map(row)}</Grid>}
    </Listing>
  );
}
