import { render, type VNode } from "preact";
import { Trouble } from "./causes";
import { signIn, useLive } from "./live";
import { Nodes } from "./nodes";
import { Panel } from "./panel";
import { Notices } from "./parts";
import { current, useRoute } from "./route";
import { Definitions, Events, Pods, Workloads } from "./tables";
import type { Count, Summary } from "./types";

interface View {
  name: string;
  title: string;
  Body: () => VNode;
  count?: (summary: Summary) => Count;
}

const home: View = { name: "trouble", title: "Trouble", Body: Trouble };
const views: View[] = [
  home,
  { name: "nodes", title: "Nodes", Body: Nodes, count: (s) => s.nodes },
  { name: "workloads", title: "Workloads", Body: Workloads, count: (s) => s.workloads },
  { name: "pods", title: "Pods", Body: Pods, count: (s) => s.pods },
  { name: "events", title: "Events", Body: Events },
  { name: "definitions", title: "CRDs", Body: Definitions },
];

/** A digit chooses a view, and a slash its filter. */
function shortcut(event: KeyboardEvent): void {
  if (event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey || event.altKey || current().subject) return;
  const view = views[Number(event.key) - 1];
  if (view) location.hash = view.name;
  if (event.key === "/") {
    event.preventDefault();
    document.querySelector<HTMLElement>("input[type=search]")?.focus();
  }
}

function Tally({ of }: { of: Count }): VNode {
  return <span class={of.well < of.all ? "tally short" : "tally"}>{of.well}/{of.all}</span>;
}

function App(): VNode {
  const route = useRoute();
  const shown = views.find((view) => view.name === route.view) ?? home;
  const { data, error } = useLive<Summary>("summary");
  return (
    <>
      <header class="top">
        <b>proa</b>
        <nav>
          {views.map((view, i) => (
            <a href={`#${view.name}`} aria-current={view === shown ? "page" : undefined} aria-keyshortcuts={String(i + 1)}>
              {view.title} {data && view.count && <Tally of={view.count(data)} />}
            </a>
          ))}
        </nav>
        <span class="quiet">{data?.server}{data?.namespace && `, ${data.namespace}`}</span>
      </header>
      <main>
        <Notices error={error} />
        {(data || !error) && <shown.Body key={shown.name} />}
      </main>
      <Panel subject={route.subject} />
    </>
  );
}

await signIn();
addEventListener("keydown", shortcut);
// A new link for the same port changes only the fragment.
addEventListener("hashchange", () => location.hash.startsWith("#token=") && location.reload());
render(<App />, document.body);
