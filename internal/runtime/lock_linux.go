//go:build cgo

package runtime

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"golang.org/x/sys/unix"

	"github.com/proa-run/proa/internal/cgroup"
)

// The lock is a POSIX record lock: no child inherits it, and the kernel names its holder, so there is no PID file to
// go stale. A process loses such a lock when it closes any descriptor of the file, so a holder must not call holder.
const lockName = "lock"

var validClusterID = regexp.MustCompile(`^[0-9A-Za-z_-]{1,64}$`)

func (c Config) validate() error {
	if !filepath.IsAbs(c.Dir) || !validClusterID.MatchString(c.ClusterID) {
		return fmt.Errorf("the runtime needs an absolute directory and a cluster ID, not %q and %q", c.Dir, c.ClusterID)
	}
	return nil
}

func (c Config) ownGroup() cgroup.Group  { return cgroup.Cluster(c.ClusterID).Child("runtime") }
func (c Config) podsGroup() cgroup.Group { return cgroup.Pods(c.ClusterID) }

// Running reports whether the runtime's process is alive. It needs root.
func Running(c Config) bool {
	_, held := c.holder()
	return held
}

// holder returns the process that holds the lock. Its pid is 0 if it is in another PID namespace.
func (c Config) holder() (pid int, held bool) {
	f, err := os.Open(c.path(lockName))
	if err != nil {
		return 0, false
	}
	defer f.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	if unix.FcntlFlock(f.Fd(), unix.F_GETLK, &lock) != nil || lock.Type == unix.F_UNLCK {
		return 0, false
	}
	return int(lock.Pid), true
}

// claim makes the caller the only one to work on the directory and the cluster's cgroups, until it closes the file.
func (c Config) claim(ctx context.Context) (*os.File, error) {
	f, err := os.OpenFile(c.path(lockName), os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	if err = unix.FcntlFlock(f.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		err = fmt.Errorf("another container runtime is using %q: %w", c.Dir, err)
	} else {
		err = c.awaitVacancy(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// awaitVacancy waits until the last runtime has left its cgroup, which is a moment after it lost the lock. One that
// stays belongs to another directory with the same ID, and its pods are not ours to end.
func (c Config) awaitVacancy(ctx context.Context) error {
	var pids []int
	var err error
	if poll(ctx, 5*time.Second, func() bool {
		pids, err = c.ownGroup().Processes()
		return err != nil || len(pids) == 0
	}) {
		return err
	}
	return fmt.Errorf("process %d runs the containers of cluster %s from another directory: was this one copied, or deleted while in use?", pids[0], c.ClusterID)
}

// poll reports whether done became true in time. It serves for other processes, which give no event to wait on.
func poll(ctx context.Context, limit time.Duration, done func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for !done() {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(5 * time.Millisecond):
		}
	}
	return true
}
