// The address's fragment says which view is shown, and of what the panel speaks: #nodes?kind=Pod&name=web
import { useEffect, useState } from "preact/hooks";
import type { Ref } from "./types";

export interface Route {
  view: string;
  subject?: Ref;
}

export function current(): Route {
  const [view = "", rest] = location.hash.slice(1).split("?");
  const query = new URLSearchParams(rest);
  const field = (name: string): string => query.get(name) ?? "";
  if (!query.has("kind")) return { view };
  return { view, subject: { group: field("group"), kind: field("kind"), namespace: field("namespace"), name: field("name") } };
}

export function queryOf({ group = "", kind, namespace = "", name }: Ref): Record<string, string> {
  return { group, kind, namespace, name };
}

export const linkTo = (subject: Ref): string => `#${current().view}?${new URLSearchParams(queryOf(subject))}`;

export function useRoute(): Route {
  const [route, setRoute] = useState(current);
  useEffect(() => {
    const follow = (): void => setRoute(current());
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return route;
}
