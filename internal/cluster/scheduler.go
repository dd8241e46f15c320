package cluster

import (
	"github.com/proa-run/proa/internal/loop"
	"github.com/proa-run/proa/internal/scheduling"
)

func (*Cluster) scheduler() []loop.Part {
	return []loop.Part{{Name: "default-scheduler", Start: scheduling.Start}}
}
