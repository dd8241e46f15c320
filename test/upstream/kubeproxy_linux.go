package upstream

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/proa-run/proa/internal/isolate"
	"github.com/proa-run/proa/test/upstream/daemon"
)

// InstallNFT returns the folder of Debian's nft, which kube-proxy runs. Call it while there is a network.
func InstallNFT(ctx context.Context) (string, error) {
	return Debian(ctx, "nftables", "libnftables1", "libnftnl11", "libmnl0", "libjansson4", "libxtables12", "libedit2")
}

// StartKubeProxy runs it in nftables mode for the node "reference", with no rate limit. The caller must be isolated.
func StartKubeProxy(ctx context.Context, dir, kubeconfig string) (*daemon.Daemon, error) {
	if !isolate.Inside() {
		return nil, errors.New("kube-proxy runs only in namespaces of its own")
	}
	program, err := Program(ctx, "kube-proxy")
	tools, missing := InstallNFT(ctx)
	if err := errors.Join(err, missing); err != nil {
		return nil, err
	}
	// The zeros keep it from the machine's settings.
	cmd := exec.Command(program, "--kubeconfig", kubeconfig, "--proxy-mode", "nftables", "--hostname-override", "reference", "--kube-api-qps", "10000", "--kube-api-burst", "10000",
		"--conntrack-max-per-core", "0", "--conntrack-tcp-timeout-established", "0", "--conntrack-tcp-timeout-close-wait", "0", "--oom-score-adj", "0")
	libraries, _ := filepath.Glob(tools + "/usr/lib/*-linux-gnu")
	cmd.Env = []string{"PATH=" + tools + "/usr/sbin", "LD_LIBRARY_PATH=" + strings.Join(libraries, "")}
	return daemon.Run(dir, cmd)
}
