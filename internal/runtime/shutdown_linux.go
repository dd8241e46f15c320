//go:build cgo

package runtime

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/proa-run/proa/internal/cgroup"
	"github.com/proa-run/proa/internal/runtime/cri"
)

// Shutdown stops every pod and the runtime, and removes their mounts and cgroups. It does so also if the runtime is
// dead. Images stay, and so do the containers' last states. When ctx ends, it stops waiting and kills.
func Shutdown(ctx context.Context, c Config) error {
	if err := c.validate(); err != nil {
		return err
	}
	if _, err := os.Stat(c.Dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if os.Geteuid() != 0 {
		return errors.New("stopping containers needs root: try sudo")
	}
	patient := context.WithoutCancel(ctx)
	if !c.signalAndWait(ctx, unix.SIGTERM) && !c.signalAndWait(patient, unix.SIGKILL) {
		return fmt.Errorf("the container runtime in %q does not end", c.Dir)
	}
	lock, err := c.claim(patient)
	if err != nil {
		return err
	}
	defer lock.Close()
	return errors.Join(cri.Sweep(c.Dir, c.podsGroup()), cgroup.Cluster(c.ClusterID).Remove(), os.RemoveAll(c.path("bin")))
}

// signalAndWait reports whether the runtime is gone.
func (c Config) signalAndWait(ctx context.Context, signal unix.Signal) bool {
	if pid, _ := c.holder(); pid > 0 {
		_ = unix.Kill(pid, signal) // the wait tells whether it worked
	}
	return poll(ctx, stopGrace+25*time.Second, func() bool { return !Running(c) })
}
