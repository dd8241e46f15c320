package node

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/proa-run/proa/internal/diskuse"
)

// machine is what the agent reads once about its host.
type machine struct {
	capacity, allocatable corev1.ResourceList
	// podsMemory is the limit of all pods together.
	podsMemory int64
	info       corev1.NodeSystemInfo
}

func readMachine(dir string, options Options) (machine, error) {
	var kibibytes int64
	if _, err := fmt.Sscanf(hostFile("/proc/meminfo"), "MemTotal: %d kB", &kibibytes); err != nil {
		return machine{}, errors.New("/proc/meminfo does not say how much memory there is")
	}
	disk, err := diskuse.DiskOf(dir)
	if err != nil {
		return machine{}, err
	}
	m := machine{
		capacity: corev1.ResourceList{
			corev1.ResourceCPU:              *resource.NewQuantity(int64(runtime.NumCPU()), resource.DecimalSI),
			corev1.ResourceMemory:           *resource.NewQuantity(kibibytes<<10, resource.BinarySI),
			corev1.ResourceEphemeralStorage: *resource.NewQuantity(disk.Bytes, resource.BinarySI),
			corev1.ResourcePods:             *resource.NewQuantity(options.MaxPods, resource.DecimalSI),
		},
		info: corev1.NodeSystemInfo{
			MachineID:     hostFile("/etc/machine-id"),
			BootID:        hostFile("/proc/sys/kernel/random/boot_id"),
			KernelVersion: hostFile("/proc/sys/kernel/osrelease"),
			OSImage:       osName(),
		},
	}
	m.allocatable, m.podsMemory = m.capacity.DeepCopy(), kibibytes<<10-options.Reserved.Memory().Value()
	for name, all := range m.capacity {
		left := all.DeepCopy()
		left.Sub(options.Reserved[name])
		if left.Sub(*resource.NewQuantity(options.Eviction.Margin(name, all.Value()), all.Format)); left.Sign() <= 0 {
			return m, fmt.Errorf("the node has %s of %s, and what is reserved leaves pods nothing", &all, name)
		}
		m.allocatable[name] = left
	}
	return m, nil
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
