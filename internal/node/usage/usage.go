// Package usage owns the CPU and memory use that nodes report: the Source that the autoscaler
// reads, and the metrics.k8s.io API that serves the same figures to clients.
package usage

import (
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Source knows the latest use of pods and nodes. Its methods read memory, and are safe for
// concurrent use. They return false for a pod that is not running and for a silent node.
type Source interface {
	Pod(pod *corev1.Pod) (PodSample, bool)
	Node(name string) (NodeSample, bool)
}

// Period is the span that a sample covers: the Window that ends at Time.
type Period struct {
	Time   time.Time
	Window time.Duration
}

// PodSample is the use of a pod's running containers, sidecars included.
type PodSample struct {
	Period
	Containers []Container
}

// Container is the use of one container. Usage holds cpu and memory.
type Container struct {
	Name  string
	Usage corev1.ResourceList
}

// NodeSample is the use of a whole node. Usage holds cpu and memory.
type NodeSample struct {
	Period
	Usage corev1.ResourceList
}

// Sources is a Source made of others, which may be added at any time.
type Sources struct {
	mu  sync.RWMutex
	all []Source
}

// Add adds a source.
func (s *Sources) Add(source Source) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = append(s.all, source)
}

// Pod asks each source in turn.
func (s *Sources) Pod(pod *corev1.Pod) (PodSample, bool) { return first(s, Source.Pod, pod) }

// Node asks each source in turn.
func (s *Sources) Node(name string) (NodeSample, bool) { return first(s, Source.Node, name) }

func first[Of, Sample any](s *Sources, ask func(Source, Of) (Sample, bool), of Of) (sample Sample, ok bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for i := 0; i < len(s.all) && !ok; i++ {
		sample, ok = ask(s.all[i], of)
	}
	return sample, ok
}
