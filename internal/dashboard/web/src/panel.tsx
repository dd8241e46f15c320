import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { Causes } from "./causes";
import { useLive } from "./live";
import { PodLog } from "./log";
import { Link, Notices, keyOf } from "./parts";
import { current, queryOf } from "./route";
import { Scores } from "./scores";
import type { Answer, Ref } from "./types";

function Why({ subject }: { subject: Ref }): VNode {
  const { data, error } = useLive<Answer>("why", queryOf(subject));
  const [namespace, name = ""] = data?.pod?.split("/") ?? [];
  return (
    <>
      <Notices error={error} unread={data?.unread} />
      {data && <p class="status state"><i class={`mark ${data.well ? "well" : "unwell"}`} />It {data.state}.</p>}
      {data && <Causes of={data.causes} />}
      {data && subject.kind === "Pod" && data.node && <PodLog pod={subject} />}
      {data?.scores && (
        <section>
          <h2>Placement</h2>
          <p><Link to={{ kind: "Pod", namespace, name }} kind /> {data.verdict}.</p>
          <Scores scores={data.scores} own={data.node} />
          {data.notModelled && <p class="quiet">Not modelled: {data.notModelled.join("; ")}.</p>}
        </section>
      )}
    </>
  );
}

/** The browser's own dialog keeps the focus inside, closes on Escape, and gives the focus back. */
export function Panel({ subject }: { subject?: Ref }): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => (subject ? dialog.current?.showModal() : dialog.current?.close()), [!subject]);
  const closed = (): void => {
    if (!dialog.current?.open) location.hash = current().view;
  };
  return (
    <dialog ref={dialog} aria-labelledby="subject" onClose={closed} onClick={(e) => e.target === dialog.current && dialog.current?.close()}>
      {subject && (
        <div>
          <div class="heading">
            <h1 id="subject">{keyOf(subject)}</h1>
            <button onClick={() => dialog.current?.close()}>Close</button>
          </div>
          <Why key={keyOf(subject)} subject={subject} />
        </div>
      )}
    </dialog>
  );
}
