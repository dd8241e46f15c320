//go:build peers && linux

// Package install_test installs proa outside the checkout, in both ways, and runs the demo with it.
// It installs what is committed.
package install_test

import (
	"debug/elf"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/proa-run/proa/internal/isolate"
	"github.com/proa-run/proa/internal/network/nettest"
	"github.com/proa-run/proa/test/rig"
)

const checkout = "../../.."

// installed tells a second run of this program where the package is. That run leaves the network, which the first needs for modules.
const installed = "PROA_INSTALLED"

func TestMain(m *testing.M) {
	if os.Getenv(installed) != "" {
		isolate.Main(m)
	}
	os.Exit(m.Run())
}

func TestTheUnits(t *testing.T) {
	if os.Getenv(installed) == "" {
		t.Skip("the package's test runs this")
	}
	isolate.Require(t)
	startAsSystemd(t, os.Getenv(installed), "proa")
	startAsSystemd(t, os.Getenv(installed), "proa-server")
}

func run(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", program, args, err, output)
	}
	return string(output)
}

// demo makes its own network namespace.
func demo(t *testing.T, program string) {
	if os.Geteuid() != 0 {
		t.Log("without root, the demo's nodes are simulated")
	}
	t.Log(run(t, checkout, nil, "go", "run", "./test/demo", "-proa", program))
}

func TestGoInstall(t *testing.T) {
	scratch := t.TempDir()
	run(t, checkout, nil, "git", "clone", "--quiet", "--bare", ".", scratch+"/proa.git")
	run(t, scratch, []string{
		"GOBIN=" + scratch, "GOPRIVATE=" + rig.Module,
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + scratch + "/proa.git.insteadOf", "GIT_CONFIG_VALUE_0=https://" + rig.Module,
	}, "go", "install", rig.Module+"/cmd/proa@"+strings.TrimSpace(run(t, checkout, nil, "git", "rev-parse", "HEAD")))
	demo(t, scratch+"/proa")
}

func TestTheDebianPackage(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("dpkg needs root")
	}
	dist, root := t.TempDir(), t.TempDir()
	run(t, checkout, []string{"OUT=" + dist, "PLATFORMS=linux/" + runtime.GOARCH, "VERSION=v1.2.3"}, "make", "dist")
	run(t, dist, nil, "sha256sum", "--check", "SHA256SUMS")
	dpkg := func(args ...string) {
		run(t, dist, nil, "dpkg", append([]string{"--root", root, "--force-script-chrootless", "--log", dist + "/log"}, args...)...)
	}
	dpkg("--install", "proa_"+runtime.GOARCH+".deb")
	program := root + "/usr/bin/proa"
	file, err := elf.Open(program)
	nettest.Must(t, err)
	defer file.Close()
	if version := run(t, root, nil, program, "version"); file.Section(".interp") != nil || !strings.Contains(version, "release 1.2.3") {
		t.Errorf("it is not static, or not that release: %s", version)
	}
	if offered := run(t, root, nil, program, "__complete", "da"); !strings.HasPrefix(offered, "dashboard") {
		t.Errorf("the completion is %s", offered)
	}
	run(t, root, nil, "bash", "-c", ". usr/share/bash-completion/completions/proa && complete -p proa")
	demo(t, program)
	t.Log(run(t, ".", []string{installed + "=" + root}, os.Args[0], "-test.run", "TestTheUnits", "-test.v"))
	dpkg("--purge", "proa")
	if left, _ := filepath.Glob(root + "/[ue]*/*/proa*"); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

// startAsSystemd runs a unit's command under root, waits for its word that it is ready, and stops it.
func startAsSystemd(t *testing.T, root, unit string) {
	text, err := os.ReadFile(root + "/lib/systemd/system/" + unit + ".service")
	nettest.Must(t, err)
	state, err := os.MkdirTemp("", "proa-") // short, for the sake of sockets
	nettest.Must(t, err)
	defer os.RemoveAll(state)
	line := regexp.MustCompile(`ExecStart=(.*)`).FindStringSubmatch(string(text))[1]
	line = strings.NewReplacer("/usr/", root+"/usr/", "/etc/", root+"/etc/", "/var/lib/", state+"/").Replace(line)
	notices, err := net.ListenPacket("unixgram", state+"/notify")
	nettest.Must(t, err)
	defer notices.Close()
	// The script ends the server when its input closes, and then removes the cluster.
	cmd := exec.Command("sh", "-c", line+" & read -r _; kill $!; wait $!; code=$?; "+root+"/usr/bin/proa reset --yes --data-dir "+state+"/proa && exit $code")
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "NOTIFY_SOCKET="+state+"/notify"), t.Output(), t.Output()
	input, err := cmd.StdinPipe()
	nettest.Must(t, errors.Join(err, cmd.Start(), notices.SetDeadline(time.Now().Add(time.Minute))))
	notice := make([]byte, 100)
	n, _, err := notices.ReadFrom(notice)
	if err := errors.Join(err, input.Close(), cmd.Wait()); err != nil || string(notice[:n]) != "READY=1" {
		t.Errorf("it said %q: %v", notice[:n], err)
	}
}
