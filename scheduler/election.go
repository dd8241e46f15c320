package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/scheduling/profile"
)

// whileLeading runs work at once or, if the file asks for an election, while this process holds its Lease.
func whileLeading(ctx context.Context, config *rest.Config, file *profile.File, name string, work func(context.Context) error) error {
	wanted := file.LeaderElection
	if !ptr.Deref(wanted.LeaderElect, false) {
		return work(ctx)
	}
	leases, err := coordination.NewForConfig(config)
	if err != nil {
		return err
	}
	host, _ := os.Hostname()
	elected := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: cmp.Or(wanted.ResourceNamespace, metav1.NamespaceSystem), Name: cmp.Or(wanted.ResourceName, name)},
			Client:    leases, LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())},
		},
		LeaseDuration: cmp.Or(wanted.LeaseDuration.Duration, 15*time.Second),
		RenewDeadline: cmp.Or(wanted.RenewDeadline.Duration, 10*time.Second),
		RetryPeriod:   cmp.Or(wanted.RetryPeriod.Duration, 2*time.Second),
		Callbacks:     leaderelection.LeaderCallbacks{OnStartedLeading: func(term context.Context) { elected <- term }, OnStoppedLeading: func() {}},
		// The election ends only after the work has, so the next leader need not wait.
		ReleaseOnCancel: true,
	})
	if err != nil {
		return fmt.Errorf("leaderElection: %w", err)
	}
	election, resign := context.WithCancel(context.WithoutCancel(ctx))
	ended := make(chan struct{})
	go func() { elector.Run(election); close(ended) }()
	defer func() { resign(); <-ended }()
	select {
	case <-ctx.Done():
		return nil
	case term := <-elected:
		working, stop := context.WithCancel(term)
		defer stop()
		defer context.AfterFunc(ctx, stop)()
		if err := work(working); err != nil || ctx.Err() != nil {
			return err
		}
		return errors.New("the scheduler has lost its Lease")
	}
}
