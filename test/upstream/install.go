// Package upstream installs and runs upstream Kubernetes on loopback: the oracle for proa's
// behaviour, and the peer for its speed.
//
// A test that isolates itself from the network calls [Program] first, in TestMain.
package upstream

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// Version is the upstream release that proa is compared with.
const Version = "1.34.3"

// Program returns the path of etcd, kube-apiserver, kube-controller-manager, kube-scheduler,
// kube-proxy, kubelet, kubectl, helm, k9s or traefik. The first call installs them from conda-forge into
// $REFERENCE_HOME, by default ~/.cache/kubernetes-reference.
func Program(ctx context.Context, name string) (string, error) {
	prefix := os.Getenv("REFERENCE_HOME")
	if prefix == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("no place for upstream's programs: %w; set REFERENCE_HOME", err)
		}
		prefix = filepath.Join(home, ".cache", "kubernetes-reference")
	}
	packages := []string{"kubernetes-server=" + Version, "kubernetes-node=" + Version, "kubernetes-client=" + Version, "kubernetes-helm", "etcd"}
	witness := "kube-apiserver"
	if name == "k9s" || name == "traefik" {
		// One test needs it, so it has an environment of its own.
		prefix, packages, witness = filepath.Clean(prefix)+"-"+name, []string{name}, name
	}
	if err := install(ctx, prefix, witness, packages); err != nil {
		return "", err
	}
	return exec.LookPath(filepath.Join(prefix, "bin", name))
}

// install makes a conda environment, unless it already holds the program witness.
func install(ctx context.Context, prefix, witness string, packages []string) error {
	if err := os.MkdirAll(filepath.Dir(prefix), 0o755); err != nil {
		return err
	}
	// `go test` runs several packages at once. The lock goes with the file.
	lock, err := os.Open(filepath.Dir(prefix))
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w", lock.Name(), err)
	}
	if _, err := os.Stat(filepath.Join(prefix, "bin", witness)); err == nil {
		return nil
	}
	micromamba, err := exec.LookPath("micromamba")
	if err != nil {
		return fmt.Errorf("%s is not in %s, and installing it from conda-forge needs micromamba on PATH: %w", witness, prefix, err)
	}
	args := append([]string{"create", "--yes", "--quiet", "--prefix", prefix, "--channel", "conda-forge"}, packages...)
	if output, err := exec.CommandContext(ctx, micromamba, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("install %v into %s: %w\n%s", packages, prefix, err, output)
	}
	return nil
}
