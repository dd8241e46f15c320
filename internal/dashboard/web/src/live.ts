// Signing in, and views that keep themselves current.
import { useEffect, useState } from "preact/hooks";

const keyName = "proa-key";
/** How long to rest after an answer, and after a failure, in milliseconds. */
const rest = 300;
const retry = 2000;

const bearer = (secret: string | null): Record<string, string> => ({ Authorization: `Bearer ${secret}` });

/** Trades the link's token for a key. A browser that has one already keeps it. */
export async function signIn(): Promise<void> {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token === null) return;
  history.replaceState(null, "", "/");
  const answer = await fetch("/session", { method: "POST", headers: bearer(token) });
  if (answer.ok) localStorage.setItem(keyName, await answer.text());
}

export interface Live<T> {
  /** The last good answer, which stays while there is an error. */
  data?: T;
  error?: string;
}

const sleep = (milliseconds: number): Promise<void> => new Promise((wake) => setTimeout(wake, milliseconds));

async function follow<T>(url: string, signal: AbortSignal, tell: (news: Live<T>) => void): Promise<void> {
  for (let tag = ""; !signal.aborted; await sleep(rest)) {
    // A browser has six connections for all its tabs, so those out of sight hold none.
    if (document.hidden && tag) continue;
    try {
      const answer = await fetch(url, { signal, headers: { ...bearer(localStorage.getItem(keyName)), "If-None-Match": tag } });
      if (answer.status === 401) return tell({ error: "This browser is not signed in. A link works once: run `proa dashboard` for a new one." });
      if (answer.status === 304) continue;
      tag = answer.headers.get("ETag") ?? "";
      tell((await answer.json()) as Live<T>);
    } catch {
      if (signal.aborted) return;
      tag = "";
      tell({ error: "`proa dashboard` does not answer. Has it been stopped?" });
      await sleep(retry);
    }
  }
}

/** Returns a view, and renders again whenever the server has another. */
export function useLive<T>(view: string, query: Record<string, string> = {}): Live<T> {
  const url = `/api/${view}?${new URLSearchParams(query)}`;
  const [live, setLive] = useState<Live<T>>({});
  useEffect(() => {
    const leave = new AbortController();
    void follow<T>(url, leave.signal, (news) => setLive(({ data }) => ({ data, ...news })));
    return () => leave.abort();
  }, [url]);
  return live;
}
