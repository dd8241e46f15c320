package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/proa-run/proa/test/upstream/daemon"
)

// Options says what to run beside etcd and the API server.
type Options struct {
	ControllerManager, Scheduler bool
	// ControllerManagerFlags and SchedulerFlags are added to those programs' own.
	ControllerManagerFlags, SchedulerFlags []string
	// Etcd is another etcd program than conda-forge's.
	Etcd string
}

// Cluster is a set of upstream's programs, running.
type Cluster struct {
	// Kubeconfig is the admin's kubeconfig file.
	Kubeconfig string
	// Daemons are the programs, in the order of their start.
	Daemons []*daemon.Daemon
	// APIReady is when the API server first answered /readyz.
	APIReady time.Time

	dir    string
	config *rest.Config
}

// Start runs upstream on free loopback ports, with its data and logs in the empty directory dir.
// With the controller manager, it returns once a pod can be created in "default". Client rate
// limits are lifted and profiling is off, so that a comparison meets upstream at its best.
func Start(ctx context.Context, dir string, options Options) (*Cluster, error) {
	c := &Cluster{dir: dir, Kubeconfig: filepath.Join(dir, kubeconfigFile)}
	err := c.startAPI(ctx, options)
	if err == nil {
		options.ControllerManagerFlags = slices.Concat(options.ControllerManagerFlags,
			[]string{"--service-account-private-key-file", c.file(keyFile), "--root-ca-file", c.file(certFile)})
		err = c.startClients(ctx, options)
	}
	return c.orStop(err)
}

// Attach runs only the controller manager, the scheduler or both, against another API server. They
// log to dir.
func Attach(ctx context.Context, dir, kubeconfig string, options Options) (*Cluster, error) {
	c := &Cluster{dir: dir, Kubeconfig: kubeconfig}
	err := c.loadConfig()
	if err == nil {
		err = c.startClients(ctx, options)
	}
	return c.orStop(err)
}

// RESTConfig returns the admin's client configuration, without a rate limit.
func (c *Cluster) RESTConfig() *rest.Config { return rest.CopyConfig(c.config) }

// Stop kills the programs, and leaves their directory.
func (c *Cluster) Stop() {
	for _, d := range slices.Backward(c.Daemons) {
		d.Kill()
	}
}

func (c *Cluster) orStop(err error) (*Cluster, error) {
	if err != nil {
		c.Stop()
		return nil, fmt.Errorf("start upstream: %w", err)
	}
	return c, nil
}

func (c *Cluster) startAPI(ctx context.Context, options Options) error {
	addresses, err := daemon.FreeAddresses(3)
	if err != nil {
		return err
	}
	api, store, peer := addresses[0], addresses[1], "http://"+addresses[2]
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return err
	}
	if err := errors.Join(writeCredentials(c.dir, api), c.loadConfig()); err != nil {
		return err
	}
	etcd, err := c.run(ctx, cmp.Or(options.Etcd, "etcd"), "--data-dir", c.file("etcd"),
		"--listen-client-urls", "http://"+store, "--advertise-client-urls", "http://"+store,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)
	if err != nil {
		return err
	}
	// An API server that finds no etcd waits a second before it tries again.
	if err := etcd.Await(ctx, answers(&rest.Config{Host: "http://" + store, QPS: -1}, "/version")); err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(api)
	server, err := c.run(ctx, "kube-apiserver", "--etcd-servers", "http://"+store,
		"--bind-address", host, "--advertise-address", host, "--secure-port", port, "--endpoint-reconciler-type", "none",
		"--service-cluster-ip-range", "10.96.0.0/16", "--allow-privileged", "--profiling=false",
		"--tls-cert-file", c.file(certFile), "--tls-private-key-file", c.file(keyFile),
		"--token-auth-file", c.file(tokenFile), "--authorization-mode", "Node,RBAC",
		"--kubelet-preferred-address-types", "InternalIP",
		"--service-account-issuer", "https://kubernetes.default.svc.cluster.local",
		"--service-account-key-file", c.file(keyFile), "--service-account-signing-key-file", c.file(keyFile))
	if err != nil {
		return err
	}
	err = server.Await(ctx, answers(c.config, "/readyz"))
	c.APIReady = time.Now()
	return err
}

func (c *Cluster) startClients(ctx context.Context, options Options) error {
	shared := []string{"--kubeconfig", c.Kubeconfig, "--leader-elect=false", "--secure-port", "0", "--profiling=false",
		"--kube-api-qps", "10000", "--kube-api-burst", "10000"}
	if options.Scheduler {
		if _, err := c.run(ctx, "kube-scheduler", slices.Concat(shared, options.SchedulerFlags)...); err != nil {
			return err
		}
	}
	if !options.ControllerManager {
		return nil
	}
	// Left alone, the controller manager makes its volume plugin directory under /usr.
	plugins := c.file("volume-plugins")
	if err := os.MkdirAll(plugins, 0o700); err != nil {
		return err
	}
	manager, err := c.run(ctx, "kube-controller-manager",
		slices.Concat(shared, []string{"--flex-volume-plugin-dir", plugins}, options.ControllerManagerFlags)...)
	if err != nil {
		return err
	}
	return manager.Await(ctx, answers(c.config, "/api/v1/namespaces/default/serviceaccounts/default"))
}

// run starts one of upstream's programs by its name, or any program by its path.
func (c *Cluster) run(ctx context.Context, program string, args ...string) (d *daemon.Daemon, err error) {
	if filepath.Base(program) == program {
		if program, err = Program(ctx, program); err != nil {
			return nil, err
		}
	}
	if d, err = daemon.Start(c.dir, program, args...); err == nil {
		c.Daemons = append(c.Daemons, d)
	}
	return d, err
}

func (c *Cluster) file(name string) string { return filepath.Join(c.dir, name) }

func (c *Cluster) loadConfig() (err error) {
	if c.config, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig); err == nil {
		c.config.QPS = -1
	}
	return err
}

// answers returns a check that a GET of path succeeds.
func answers(config *rest.Config, path string) func(context.Context) error {
	client, err := discovery.NewDiscoveryClientForConfig(config)
	return func(ctx context.Context) error {
		if err != nil {
			return err
		}
		// A server that is starting asks for a second's patience, which would count against it.
		return client.RESTClient().Get().AbsPath(path).MaxRetries(0).Do(ctx).Error()
	}
}
