// Command bench runs the same loads on proa and on upstream Kubernetes, and prints the ratios.
// docs/performance.md gives the method. To add a load, write its file and list it in loads.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/proa-run/proa/internal/isolate"
	"github.com/proa-run/proa/test/rig"
	"github.com/proa-run/proa/test/upstream"
)

// load is one thing to measure. Each run of it gets a fresh cluster.
type load struct {
	name     string
	proaOnly bool
	// long loads run once, and only when they are named.
	long bool
	// bare leaves the controllers out.
	bare bool
	// isolated loads have a webhook or a node, and so need a network of their own, which needs root.
	isolated bool
	// node adds a real node, and proxy what translates Services on one.
	node, proxy bool
	// flags are further ones for proa.
	flags []string
	run   func(context.Context, *cluster, options) ([]figure, error)
}

var loads = []load{
	startLoad, podsLoad, inProtobuf(podsLoad), watchersLoad, inProtobuf(watchersLoad), crowdLoad, scaleLoad("scale-tenth", 500), scaleLoad("scale", 5000), churnLoad,
	selectiveLoad, deploymentsLoad, nodeLoad, proxyLoad, accessLoad, customLoad, conversionLoad, definitionsLoad, serversLoad,
	scheduleLoad("schedule", 5000, 1000, plainPods, 5), scheduleLoad("schedule-large", 10_000, 5000, plainPods, 5), scheduleLoad("schedule-groups", 3000, 1000, groupedPods, 8),
	scheduleLoad("shapes", 5000, 1000, plainShapes, 1), scheduleLoad("shapes-large", 10_000, 5000, plainShapes, 1), scheduleLoad("shapes-groups", 3000, 1000, groupedShapes, 1),
}

type options struct {
	runs     int
	scale    float64
	idle     time.Duration
	proa     string
	etcd     string
	chart    string
	onlyProa bool
}

// scaled applies -scale to a number of objects or requests.
func (o options) scaled(n int) int { return max(1, int(float64(n)*o.scale)) }

func main() {
	var o options
	names := map[bool][]string{}
	for _, l := range loads {
		names[l.long] = append(names[l.long], l.name)
	}
	chosen := flag.String("loads", strings.Join(names[false], ","), "the loads to run; also "+strings.Join(names[true], ", "))
	flag.IntVar(&o.runs, "runs", 3, "runs of each load on each system")
	flag.Float64Var(&o.scale, "scale", 1, "multiplies every load's size; a small one only shows that the loads work")
	flag.DurationVar(&o.idle, "idle", 15*time.Second, "how long a cluster rests before its memory is read")
	flag.StringVar(&o.proa, "proa", "bin/proa", "the program to measure")
	flag.StringVar(&o.etcd, "etcd", "bin/etcd", "the etcd program for upstream")
	flag.BoolVar(&o.onlyProa, "only-proa", false, "leave upstream out, as when profiling")
	flag.StringVar(&o.chart, "chart", "", "a file for a chart of the ratios, in SVG")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, strings.Split(*chosen, ","), o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, names []string, o options) error {
	var chosen []load
	for _, name := range names {
		i := slices.IndexFunc(loads, func(l load) bool { return l.name == name })
		if i < 0 {
			return fmt.Errorf("there is no load %q: -help lists them", name)
		}
		chosen = append(chosen, loads[i])
	}
	if o.runs < 1 || o.scale <= 0 {
		return errors.New("-runs and -scale must be positive")
	}
	// Installing must not count as starting.
	if _, err := upstream.Program(ctx, "kube-apiserver"); err != nil {
		return err
	}
	var err error
	if o.etcd, err = filepath.Abs(o.etcd); err != nil {
		return err
	}
	if os.Geteuid() == 0 {
		for name, install := range map[string]func(context.Context) (string, error){nodeLoad.name: upstream.InstallContainerd, proxyLoad.name: upstream.InstallNFT} {
			if slices.Contains(names, name) && !o.onlyProa {
				if _, err := install(ctx); err != nil {
					return err
				}
			}
		}
		if err := errors.Join(isolate.Enter(), rig.AdoptOrphans()); err != nil {
			return err
		}
	}
	var results results
	for _, l := range chosen {
		if l.isolated && !isolate.Inside() {
			fmt.Fprintln(os.Stderr, l.name, "is left out: it needs root, for a network namespace")
			continue
		}
		// The systems take turns, so that a change in the machine's pace meets both.
		for i := range o.runs {
			for _, s := range []system{proaSystem, upstreamSystem} {
				if (l.proaOnly || o.onlyProa) && s.name != proaSystem.name || l.long && i > 0 {
					continue
				}
				fmt.Fprintf(os.Stderr, "%s on %s, run %d of %d\n", l.name, s.name, i+1, o.runs)
				figures, err := runOnce(ctx, l, s, o)
				if err != nil {
					return fmt.Errorf("%s on %s: %w", l.name, s.name, err)
				}
				results.add(s.name, figures)
			}
		}
	}
	fmt.Printf("\n%s\nMedian (least–most) of %d runs.\n\n%s", machine(), o.runs, &results)
	if o.chart != "" {
		return os.WriteFile(o.chart, []byte(results.chart()), 0o644)
	}
	return nil
}

func runOnce(ctx context.Context, l load, s system, o options) ([]figure, error) {
	dir, err := os.MkdirTemp("", "proa-bench-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	c, err := s.start(ctx, dir, l, o)
	if err != nil {
		return nil, err
	}
	defer c.stop()
	c.isProa = s.name == proaSystem.name
	if l.node {
		if err := c.addNode(ctx, dir, o); err != nil {
			return nil, err
		}
	}
	if l.proxy {
		if err := c.addProxy(ctx, dir, o); err != nil {
			return nil, err
		}
	}
	return l.run(ctx, c, o)
}
