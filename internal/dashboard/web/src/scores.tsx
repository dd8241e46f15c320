import type { VNode } from "preact";
import { Bar } from "./parts";
import type { NodeScore } from "./types";

const colours = 8;

/** Each node's total as a bar, with a segment for each plugin, and the same numbers as a table. */
export function Scores({ scores, own }: { scores: NodeScore[]; own?: string }): VNode {
  const best = Math.max(...scores.map((score) => score.total));
  const plugins = scores[0]?.plugins ?? [];
  return (
    <figure class="scores">
      {scores.map(({ node, total, plugins }) => (
        <div class="room" key={node}>
          <span>{node === own ? <b>{node}</b> : node}</span>
          <Bar whole={best} parts={(plugins ?? []).map((part, i) => [`series-${i % colours}`, part.score])} label={`${node} scores ${total}`} />
          <span>{total}</span>
        </div>
      ))}
      <table>
        <thead><tr><th scope="col">Plugin (weight)</th>{scores.map(({ node }) => <th scope="col">{node}</th>)}</tr></thead>
        <tbody>
          {plugins.map(({ plugin, weight }, i) => (
            <tr>
              <td><span class="status"><i class={`mark series-${i % colours}`} />{plugin} ({weight})</span></td>
              {scores.map((score) => <td>{score.plugins?.[i]?.score}</td>)}
            </tr>
          ))}
        </tbody>
      </table>
    </figure>
  );
}
