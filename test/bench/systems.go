package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/proa-run/proa/test/upstream"
	"github.com/proa-run/proa/test/upstream/daemon"
)

// system starts a whole control plane in an empty directory.
type system struct {
	name  string
	start func(ctx context.Context, dir string, l load, o options) (*cluster, error)
}

var (
	proaSystem     = system{"proa", startProa}
	upstreamSystem = system{"upstream", startUpstream}
)

// cluster is a running system.
type cluster struct {
	*client
	daemons []*daemon.Daemon
	isProa  bool
	// toReadyz and toPods are how long it took to answer /readyz, and until it would take a pod.
	toReadyz, toPods time.Duration
	// restart stops proa cleanly, and returns how long it takes to be ready again.
	restart func(context.Context) (time.Duration, error)
	// stopNode is set if there is a real node.
	stopNode func() error
}

func (c *cluster) stop() {
	if c.stopNode != nil {
		if err := c.stopNode(); err != nil {
			fmt.Fprintln(os.Stderr, "bench: the node is not all gone:", err)
		}
	}
	for _, d := range c.daemons {
		d.Kill()
	}
}

func startProa(ctx context.Context, dir string, l load, o options) (*cluster, error) {
	addresses, err := daemon.FreeAddresses(1)
	if err != nil {
		return nil, err
	}
	data, began := filepath.Join(dir, "data"), time.Now()
	args := append([]string{"server", "--data-dir", data, "--listen", addresses[0]}, l.flags...)
	if l.node || l.proxy {
		args[0] = "up"
	}
	if l.bare {
		args = append(args, "--disable", "controllers")
	}
	server, err := daemon.Start(dir, o.proa, args...)
	if err != nil {
		return nil, fmt.Errorf("%w; `make bench` builds it", err)
	}
	c := &cluster{daemons: []*daemon.Daemon{server}}
	err = server.Await(ctx, func(ctx context.Context) error {
		config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(data, "kubeconfig"))
		if err != nil {
			return err
		}
		if c.client, err = newClient(config); err != nil {
			return err
		}
		if args[0] == "up" && !server.Said("Ready in") {
			return errors.New("the node is not up")
		}
		return c.do(ctx, http.MethodGet, "/readyz", nil)
	})
	if err != nil {
		c.stop()
		return nil, err
	}
	// proa is not ready until it takes pods.
	c.toReadyz = time.Since(began)
	c.toPods = c.toReadyz
	c.restart = func(ctx context.Context) (time.Duration, error) {
		c.daemons[0].Stop()
		again, err := startProa(ctx, dir, l, o)
		if err != nil {
			return 0, err
		}
		c.client, c.daemons = again.client, again.daemons
		return again.toReadyz, nil
	}
	return c, nil
}

func startUpstream(ctx context.Context, dir string, l load, o options) (*cluster, error) {
	began := time.Now()
	u, err := upstream.Start(ctx, dir, upstream.Options{ControllerManager: !l.bare, Scheduler: true, Etcd: o.etcd})
	if err != nil {
		return nil, err
	}
	c := &cluster{daemons: u.Daemons, toReadyz: u.APIReady.Sub(began), toPods: time.Since(began)}
	if c.client, err = newClient(u.RESTConfig()); err != nil {
		c.stop()
		return nil, err
	}
	return c, nil
}

func runProa(o options, dir string, args ...string) error {
	if output, err := exec.Command(o.proa, append(args, "--data-dir", dir+"/data")...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
}
