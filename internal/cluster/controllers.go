package cluster

import (
	"github.com/proa-run/proa/internal/controller/cronjob"
	"github.com/proa-run/proa/internal/controller/daemonset"
	"github.com/proa-run/proa/internal/controller/deployment"
	"github.com/proa-run/proa/internal/controller/job"
	"github.com/proa-run/proa/internal/controller/replicaset"
	"github.com/proa-run/proa/internal/controller/statefulset"
	"github.com/proa-run/proa/internal/loop"
)

// workloadControllers make pods.
func (*Cluster) workloadControllers() []loop.Part {
	return []loop.Part{
		{Name: "deployment", Start: deployment.Start},
		{Name: "replicaset", Start: replicaset.Start},
		{Name: "replicationcontroller", Start: replicaset.StartReplication},
		{Name: "statefulset", Start: statefulset.Start},
		{Name: "daemonset", Start: daemonset.Start},
		{Name: "job", Start: job.Start},
		{Name: "ttl-after-finished", Start: job.StartExpiry},
		{Name: "cronjob", Start: cronjob.Start},
	}
}
