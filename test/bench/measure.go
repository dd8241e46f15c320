package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/proa-run/proa/internal/store/etcd"
)

// latencies gathers how long calls took.
type latencies struct {
	mu  sync.Mutex
	all []time.Duration
}

func (l *latencies) time(call func() error) error {
	began := time.Now()
	err := call()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.all = append(l.all, time.Since(began))
	return err
}

func (l *latencies) p99() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	slices.Sort(l.all)
	return l.all[len(l.all)*99/100]
}

// measure makes n requests, 64 at a time. It returns their rate, their 99th percentile and what each costs the system.
func (c *cluster) measure(ctx context.Context, name string, target float64, n int, request func(context.Context, int) error) ([]figure, error) {
	var took latencies
	before := c.cpu()
	rate, err := inParallel(ctx, n, func(ctx context.Context, i int) error { return took.time(func() error { return request(ctx, i) }) })
	if err != nil {
		return nil, err
	}
	return []figure{
		{name: name, value: rate, unit: "/s", target: target},
		milliseconds(name+": 99th percentile", took.p99(), 0),
		milliseconds(name+": CPU time for each", (c.cpu()-before)/time.Duration(n), 0),
	}, nil
}

// cpu returns the time that the system's processes have run.
func (c *cluster) cpu() (total time.Duration) {
	for _, d := range c.daemons {
		// This is the clock that clock_getcpuclockid(3) gives.
		var used unix.Timespec
		if unix.ClockGettime(int32(^d.PID()<<3|2), &used) == nil {
			total += time.Duration(used.Nano())
		}
	}
	return total
}

// memory returns the private memory of the system's processes.
func (c *cluster) memory(name string, target float64) (f figure, err error) {
	f = figure{name: name, unit: "MiB", target: target}
	for _, d := range c.daemons {
		mebibytes, unread := privateMemory(d.PID())
		f.value, err = f.value+mebibytes, cmp.Or(err, unread)
	}
	return f, err
}

// peakMemory follows the private memory until the function that it returns is called.
func (c *cluster) peakMemory(name string) func() figure {
	done, result := make(chan struct{}), make(chan figure)
	go func() {
		for peak := (figure{}); ; {
			if now, _ := c.memory(name, 0); now.value > peak.value {
				peak = now
			}
			select {
			case <-done:
				result <- peak
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	}()
	return sync.OnceValue(func() figure { close(done); return <-result })
}

// metric returns the value of one of the server's metrics, given with its labels.
func (c *client) metric(ctx context.Context, name string) (float64, error) {
	var text strings.Builder
	err := c.send(ctx, http.MethodGet, "/metrics", nil, &text)
	for line := range strings.Lines(text.String()) {
		if value, found := strings.CutPrefix(line, name+" "); found {
			return strconv.ParseFloat(strings.TrimSpace(value), 64)
		}
	}
	return 0, cmp.Or(err, fmt.Errorf("there is no metric %s", name))
}

// ceiling returns how many values of a size bare embedded etcd stores in a second, for 64 writers.
func ceiling(ctx context.Context, n, size int) (float64, error) {
	dir, err := os.MkdirTemp("", "proa-bench-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	member := etcd.NewMember(etcd.Config{Dir: dir + "/etcd", Log: slog.New(slog.DiscardHandler), Fail: func(error) {}})
	defer member.Close()
	if err := member.Start(ctx, nil); err != nil {
		return 0, err
	}
	value := strings.Repeat("x", size)
	return inParallel(ctx, n, func(ctx context.Context, i int) error {
		return member.Use(func(c *clientv3.Client) error {
			_, err := c.Put(ctx, strconv.Itoa(i), value)
			return err
		})
	})
}

// sleep returns early if ctx ends.
func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

// paced makes requests at a rate, without waiting for their answers, until ctx ends.
func paced(ctx context.Context, perSecond int, request func(ctx context.Context, i int) error) error {
	group, running := errgroup.WithContext(ctx)
	for i, began := 0, time.Now(); sleep(running, time.Until(began.Add(time.Duration(i)*time.Second/time.Duration(perSecond)))) == nil; i++ {
		group.Go(func() error { return request(context.WithoutCancel(ctx), i) })
	}
	return group.Wait()
}

// privateMemory returns a process's RssAnon in MiB. The rest of its RSS is files, which the kernel
// can drop.
func privateMemory(pid int) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	found := regexp.MustCompile(`RssAnon:\s*(\d+) kB`).FindSubmatch(status)
	if found == nil {
		return 0, fmt.Errorf("process %d reports no RssAnon", pid)
	}
	kibibytes, err := strconv.ParseFloat(string(found[1]), 64)
	return kibibytes / 1024, err
}
