package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/scheduling"
	"github.com/proa-run/proa/internal/scheduling/profile"
)

// configureScheduler comes first, so that a wrong file leaves nothing behind.
func (c *Cluster) configureScheduler(context.Context) error {
	file, err := profile.Read(c.config.SchedulerConfig)
	if err == nil {
		c.scheduler.Name = corev1.DefaultSchedulerName
		c.scheduler.Start, err = scheduling.New(file, nil)
	}
	return err
}
