package main

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"time"
)

// startLoad measures the start from an empty directory, and the memory of the cluster at rest.
var startLoad = load{name: "start", run: func(ctx context.Context, c *cluster, o options) ([]figure, error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(o.idle):
	}
	total := 0.0
	for _, d := range c.daemons {
		mebibytes, err := privateMemory(d.PID())
		if err != nil {
			return nil, err
		}
		total += mebibytes
	}
	return []figure{
		milliseconds("Empty directory to /readyz", c.toReadyz, 10),
		milliseconds("Empty directory to taking pods", c.toPods, 10),
		{name: "Idle private memory", value: total, unit: "MiB", target: 4},
	}, nil
}}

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
