import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { useLive } from "./live";
import { Notices } from "./parts";
import { queryOf } from "./route";
import type { Log, Ref } from "./types";

export function PodLog({ pod }: { pod: Ref }): VNode {
  const [container, setContainer] = useState("");
  const [previous, setPrevious] = useState(false);
  const { data, error } = useLive<Log>("log", { ...queryOf(pod), container, previous: String(previous) });
  const box = useRef<HTMLPreElement>(null);
  // It follows the end, unless the user has scrolled away from there.
  const following = useRef(true);
  useLayoutEffect(() => {
    if (following.current) box.current?.scrollTo(0, box.current.scrollHeight);
  });
  const scrolled = ({ scrollHeight, scrollTop, clientHeight }: HTMLElement): void => {
    following.current = scrollHeight - scrollTop - clientHeight < 20;
  };
  return (
    <section>
      <div class="heading">
        <h2>Log</h2>
        <select aria-label="Container" value={data?.container} onChange={(e) => setContainer(e.currentTarget.value)}>
          {data?.containers.map((name) => <option>{name}</option>)}
        </select>
        <label><input type="checkbox" checked={previous} onChange={(e) => setPrevious(e.currentTarget.checked)} /> The run before</label>
      </div>
      <Notices error={error} />
      <pre class="log" role="log" aria-label="Log" ref={box} tabIndex={0} onScroll={(e) => scrolled(e.currentTarget)}>
        {data && (data.lines.join("\n") || data.failure || "It has said nothing.")}
      </pre>
    </section>
  );
}
