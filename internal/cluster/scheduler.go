package cluster

import "github.com/proa-run/proa/internal/loop"

func (*Cluster) scheduler() []loop.Part { return nil }
