package cri

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// The namespaces that a pod's containers share, named as in /proc/PID/ns and in the sandbox's directory.
const (
	netNamespace = "net"
	utsNamespace = "uts"
	ipcNamespace = "ipc"
)

var cloneFlags = map[string]int{netNamespace: unix.CLONE_NEWNET, utsNamespace: unix.CLONE_NEWUTS, ipcNamespace: unix.CLONE_NEWIPC}

func (s *sandbox) file(name string) string { return filepath.Join(s.dir, name) }

// ownNamespaces lists those that the pod does not share with the node.
func (s *sandbox) ownNamespaces() []string {
	var own []string
	if !onNode(s.namespaces().GetNetwork()) {
		own = append(own, netNamespace, utsNamespace)
	}
	if !onNode(s.namespaces().GetIpc()) {
		own = append(own, ipcNamespace)
	}
	return own
}

// hostname is the name that the pod's containers see.
func (s *sandbox) hostname() (string, error) {
	if s.config.Hostname == "" || onNode(s.namespaces().GetNetwork()) {
		return os.Hostname()
	}
	return s.config.Hostname, nil
}

func (s *sandbox) createNamespaces() error {
	own := s.ownNamespaces()
	sysctls, err := sysctlFiles(s.config.GetLinux().GetSysctls(), own)
	if err != nil {
		return err
	}
	return onSpareThread(func() error {
		for _, kind := range own {
			if err := enterAndPin(kind, s.file(kind)); err != nil {
				return fmt.Errorf("make the pod's %s namespace: %w", kind, err)
			}
		}
		if slices.Contains(own, netNamespace) {
			if err := prepareNetwork(s.config.Hostname); err != nil {
				return err
			}
		}
		for _, file := range slices.Sorted(maps.Keys(sysctls)) {
			if err := setSysctl(file, sysctls[file]); err != nil {
				return invalid("set a sysctl to %q: %v", sysctls[file], err)
			}
		}
		return nil
	})
}

// onSpareThread runs f on a thread that ends with it, so that f may change the thread's namespaces.
func onSpareThread(f func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// The main thread never ends, and /proc/self shows its namespaces. Holding it forces another.
			defer runtime.UnlockOSThread()
			result <- onSpareThread(f)
			return
		}
		result <- f()
	}()
	return <-result
}

func enterAndPin(kind, at string) error {
	if err := unix.Unshare(cloneFlags[kind]); err != nil {
		return err
	}
	if err := os.WriteFile(at, nil, 0o600); err != nil {
		return err
	}
	return unix.Mount("/proc/thread-self/ns/"+kind, at, "", unix.MS_BIND, "")
}

// prepareNetwork sets up the calling thread's new network and UTS namespaces.
func prepareNetwork(hostname string) error {
	if hostname != "" {
		if err := unix.Sethostname([]byte(hostname)); err != nil {
			return invalid("set the hostname %q, which may have 64 bytes: %v", hostname, err)
		}
	}
	if err := raiseLoopback(); err != nil {
		return fmt.Errorf("bring up the pod's loopback: %w", err)
	}
	// As under containerd, any user may listen on a low port, and ping. Images rely on it.
	if err := setSysctl("net/ipv4/ip_unprivileged_port_start", "0"); err != nil {
		return err
	}
	return setSysctl("net/ipv4/ping_group_range", "0 2147483647")
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	lo, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	lo.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, lo)
}

func setSysctl(file, value string) error {
	return os.WriteFile("/proc/sys/"+file, []byte(value), 0)
}

// sysctlPrefixes lists the settings that belong to each namespace. Any other would change the whole machine.
var sysctlPrefixes = map[string][]string{
	netNamespace: {"net/"},
	ipcNamespace: {"kernel/shm", "kernel/msg", "kernel/sem", "fs/mqueue/"},
}

// sysctlFiles turns the settings' names into paths under /proc/sys, and refuses those outside the pod's namespaces.
func sysctlFiles(settings map[string]string, own []string) (map[string]string, error) {
	var allowed []string
	for _, kind := range own {
		allowed = append(allowed, sysctlPrefixes[kind]...)
	}
	files := map[string]string{}
	for name, value := range settings {
		file := name
		// The first separator decides: in "net.ipv4.conf.eth0/1.rp_filter" the slash stands for a dot.
		if i := strings.IndexAny(name, "./"); i >= 0 && name[i] == '.' {
			file = strings.NewReplacer(".", "/", "/", ".").Replace(name)
		}
		file = filepath.Clean(file)
		if !slices.ContainsFunc(allowed, func(prefix string) bool { return strings.HasPrefix(file, prefix) }) {
			return nil, invalid("the sysctl %q is not in a namespace of the pod's own, and would change the node", name)
		}
		files[file] = value
	}
	return files, nil
}
