package simulated

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/node/lifecycle"
	"github.com/proa-run/proa/internal/node/usage"
)

// Pod returns what the annotations say that the pod's running containers use: by default nothing.
func (f *Fleet) Pod(pod *corev1.Pod) (usage.PodSample, bool) {
	period, live := f.period(pod.Spec.NodeName)
	if !live {
		return usage.PodSample{}, false
	}
	sample := usage.PodSample{Period: period, Containers: containerUsage(pod)}
	return sample, len(sample.Containers) > 0
}

// Node returns the sum of what the node's pods use.
func (f *Fleet) Node(name string) (usage.NodeSample, bool) {
	period, live := f.period(name)
	if !live {
		return usage.NodeSample{}, false
	}
	var cpu, memory resource.Quantity
	for _, pod := range f.pods.List(client.OnNode(name)) {
		for _, c := range containerUsage(pod) {
			cpu.Add(c.Usage[corev1.ResourceCPU])
			memory.Add(c.Usage[corev1.ResourceMemory])
		}
	}
	return usage.NodeSample{Period: period, Usage: cpuAndMemory(cpu, memory)}, true
}

// period is an instant, since nothing is measured, and false for a node that does not report.
func (f *Fleet) period(node string) (usage.Period, bool) {
	_, live := f.liveNode(node)
	return usage.Period{Time: f.config.Clock.Now()}, live
}

func containerUsage(pod *corev1.Pod) []usage.Container {
	if pod.Status.Phase != corev1.PodRunning {
		return nil
	}
	scripts, _ := scriptsOf(pod) // the pod's Events name a mistake
	state := lifecycle.Recall(pod)
	var containers []usage.Container
	for m := range lifecycle.Members(pod) {
		if script := scripts[m.Name]; state.Containers[m.Name].Running() {
			containers = append(containers, usage.Container{Name: m.Name, Usage: cpuAndMemory(script.cpu, script.memory)})
		}
	}
	return containers
}

func cpuAndMemory(cpu, memory resource.Quantity) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: cpu, corev1.ResourceMemory: memory}
}
