// What the server's views answer. The Go types of the same names define them.

export type Health = "well" | "waiting" | "unwell" | "done";

export interface Ref {
  group?: string;
  kind: string;
  namespace?: string;
  name: string;
}

export interface Table<Row> {
  rows: Row[];
  total: number;
  unread?: string[];
}

export interface Judged extends Ref {
  health: Health;
  status: string;
}

export interface PodRow extends Judged {
  restarts: number;
  node: string;
}

export interface Room {
  used: number;
  has: number;
}

export interface NodeRow extends Judged {
  cpu: Room;
  memory: Room;
  slots: Room;
  pods: PodRow[];
}

export interface WorkloadRow extends Judged {
  wanted: number;
  ready: number;
  old: number;
  updated: number;
}

export interface EventRow {
  id: string;
  about: Ref;
  at: string;
  warning: boolean;
  reason: string;
  message: string;
  count: number;
}

export interface VersionRow {
  name: string;
  served: boolean;
  storage: boolean;
  deprecated: boolean;
  stored: boolean;
}

export interface DefinitionRow extends Judged {
  versions: VersionRow[];
  conversion: string;
}

export interface Count {
  well: number;
  all: number;
}

export interface Summary {
  server: string;
  namespace?: string;
  nodes: Count;
  workloads: Count;
  pods: Count;
}

export interface Cause {
  reason: string;
  at: Ref;
  says: string;
  evidence?: string[];
  log?: string[];
  next: string[];
  affects?: Ref[];
  benign?: boolean;
}

export interface NodeScore {
  node: string;
  rank: number;
  total: number;
  plugins: { plugin: string; weight: number; score: number }[] | null;
}

export interface Answer {
  object?: Ref;
  state: string;
  well: boolean;
  causes: Cause[];
  unread?: string[];
  pod?: string;
  verdict?: string;
  node?: string;
  scores?: NodeScore[];
  notModelled?: string[];
}

export interface Log {
  containers: string[];
  container: string;
  lines: string[];
  failure?: string;
}
