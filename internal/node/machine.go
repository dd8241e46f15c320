package node

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

const maxPods = 110

// machine is what the agent reads once about its host.
type machine struct {
	capacity corev1.ResourceList
	info     corev1.NodeSystemInfo
}

func readMachine(dir string) (machine, error) {
	var kibibytes int64
	if _, err := fmt.Sscanf(hostFile("/proc/meminfo"), "MemTotal: %d kB", &kibibytes); err != nil {
		return machine{}, errors.New("/proc/meminfo does not say how much memory there is")
	}
	var disk unix.Statfs_t
	if err := unix.Statfs(dir, &disk); err != nil {
		return machine{}, fmt.Errorf("measuring the disk of %s: %w", dir, err)
	}
	return machine{
		capacity: corev1.ResourceList{
			corev1.ResourceCPU:              *resource.NewQuantity(int64(runtime.NumCPU()), resource.DecimalSI),
			corev1.ResourceMemory:           *resource.NewQuantity(kibibytes<<10, resource.BinarySI),
			corev1.ResourceEphemeralStorage: *resource.NewQuantity(int64(disk.Blocks*uint64(disk.Bsize)), resource.BinarySI),
			corev1.ResourcePods:             *resource.NewQuantity(maxPods, resource.DecimalSI),
		},
		info: corev1.NodeSystemInfo{
			MachineID:     hostFile("/etc/machine-id"),
			BootID:        hostFile("/proc/sys/kernel/random/boot_id"),
			KernelVersion: hostFile("/proc/sys/kernel/osrelease"),
			OSImage:       osName(),
		},
	}, nil
}

func osName() string {
	for line := range strings.Lines(hostFile("/etc/os-release")) {
		if name, ok := strings.CutPrefix(line, "PRETTY_NAME="); ok {
			return strings.Trim(name, "\"'\n")
		}
	}
	return "Linux"
}

// hostFile returns the text of a file that a host may well lack.
func hostFile(path string) string {
	text, _ := os.ReadFile(path)
	return strings.TrimSpace(string(text))
}
