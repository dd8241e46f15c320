package node

import (
	"maps"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	stats "k8s.io/kubelet/pkg/apis/stats/v1alpha1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/node/pressure"
)

func (s sample) cpuStats(at metav1.Time) *stats.CPUStats {
	return &stats.CPUStats{Time: at, UsageNanoCores: &s.nanoCores, UsageCoreNanoSeconds: new(uint64(s.cpu))}
}

func (s sample) memoryStats(at metav1.Time) *stats.MemoryStats {
	return &stats.MemoryStats{Time: at, WorkingSetBytes: &s.workingSet, RSSBytes: &s.rss}
}

func sum(containers map[string]sample) (total sample) {
	for _, c := range containers {
		total.cpu, total.nanoCores, total.workingSet, total.rss = total.cpu+c.cpu, total.nanoCores+c.nanoCores, total.workingSet+c.workingSet, total.rss+c.rss
	}
	return total
}

// serveSummary serves the latest survey in the form of the kubelet's /stats/summary.
func (s *session) serveSummary(w http.ResponseWriter, _ *http.Request) {
	latest := s.survey.Load()
	at, disk, inodes, processes := metav1.NewTime(latest.Time), latest.levels[pressure.Disk], latest.levels[pressure.Inodes], latest.levels[pressure.Processes]
	used := func(bytes uint64) *stats.FsStats {
		return &stats.FsStats{
			Time: at, UsedBytes: &bytes, AvailableBytes: new(uint64(disk.Free)), CapacityBytes: new(uint64(disk.All)),
			Inodes: new(uint64(inodes.All)), InodesFree: new(uint64(inodes.Free)),
		}
	}
	summary := stats.Summary{Pods: []stats.PodStats{}, Node: stats.NodeStats{
		NodeName: s.Name, StartTime: metav1.NewTime(latest.node.started), CPU: latest.node.cpuStats(at), Memory: latest.node.memoryStats(at),
		Fs: used(uint64(disk.All - disk.Free)), Rlimit: &stats.RlimitStats{Time: at, MaxPID: &processes.All, NumOfRunningProcesses: new(processes.All - processes.Free)},
	}}
	summary.Node.Memory.AvailableBytes = new(uint64(max(latest.levels[pressure.Memory].Free, 0)))
	for _, pod := range s.allPods() {
		containers := latest.pods[pod.UID]
		if len(containers) == 0 {
			continue
		}
		use := s.useOf(pod, latest, true)
		entry := stats.PodStats{
			PodRef: stats.PodReference{Namespace: pod.Namespace, Name: pod.Name, UID: string(pod.UID)}, StartTime: ptr.Deref(pod.Status.StartTime, at),
			CPU: sum(containers).cpuStats(at), Memory: sum(containers).memoryStats(at), EphemeralStorage: used(uint64(use.Disk())),
		}
		for _, name := range slices.Sorted(maps.Keys(containers)) {
			c := containers[name]
			entry.Containers = append(entry.Containers, stats.ContainerStats{
				Name: name, StartTime: metav1.NewTime(c.started), CPU: c.cpuStats(at), Memory: c.memoryStats(at), Rootfs: used(c.root), Logs: used(c.logs),
			})
		}
		for _, name := range slices.Sorted(maps.Keys(use.Volumes)) {
			entry.VolumeStats = append(entry.VolumeStats, stats.VolumeStats{Name: name, FsStats: *used(uint64(use.Volumes[name]))})
		}
		summary.Pods = append(summary.Pods, entry)
	}
	sendJSON(w, summary)
}

// serveMetrics serves it in the form of the kubelet's /metrics/resource, which metrics-server reads.
func (s *session) serveMetrics(w http.ResponseWriter, r *http.Request) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(resourceMetrics{s})
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
}

type resourceMetrics struct{ *session }

func (resourceMetrics) Describe(chan<- *prometheus.Desc) {}

func (m resourceMetrics) Collect(out chan<- prometheus.Metric) {
	latest := m.survey.Load()
	send := func(name, help string, kind prometheus.ValueType, value float64, labels prometheus.Labels) {
		out <- prometheus.NewMetricWithTimestamp(latest.Time, prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), kind, value))
	}
	both := func(of string, s sample, labels prometheus.Labels) {
		send(of+"_cpu_usage_seconds_total", "The CPU time taken so far.", prometheus.CounterValue, s.cpu.Seconds(), labels)
		send(of+"_memory_working_set_bytes", "The memory that cannot be given back.", prometheus.GaugeValue, float64(s.workingSet), labels)
	}
	both("node", latest.node, nil)
	sent := map[client.Key]bool{} // a static pod may have another's name
	for _, pod := range m.allPods() {
		if len(latest.pods[pod.UID]) == 0 || sent[client.KeyOf(pod)] {
			continue
		}
		sent[client.KeyOf(pod)] = true
		both("pod", sum(latest.pods[pod.UID]), prometheus.Labels{"namespace": pod.Namespace, "pod": pod.Name})
		for name, c := range latest.pods[pod.UID] {
			labels := prometheus.Labels{"namespace": pod.Namespace, "pod": pod.Name, "container": name}
			both("container", c, labels)
			send("container_start_time_seconds", "When the container started.", prometheus.GaugeValue, float64(c.started.Unix()), labels)
		}
	}
}
