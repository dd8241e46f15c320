package podcontrol

import (
	"cmp"
	"math/bits"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/controller/podstate"
)

// Order ranks the pods of one workload by how little is lost with them.
type Order struct {
	Now             time.Time
	MinReadySeconds int32
	// Crowding counts the application's pods on each node. It may be nil.
	Crowding map[string]int
}

// Cheapest returns the n pods to give up first.
func (o Order) Cheapest(pods []*corev1.Pod, n int) []*corev1.Pod {
	type ranked struct {
		pod   *corev1.Pod
		worth []int
	}
	ranking := make([]ranked, len(pods))
	for i, pod := range pods {
		ranking[i] = ranked{pod, o.worth(pod)}
	}
	slices.SortFunc(ranking, func(a, b ranked) int {
		return cmp.Or(slices.Compare(a.worth, b.worth), cmp.Compare(a.pod.UID, b.pod.UID))
	})
	cheapest := make([]*corev1.Pod, min(n, len(pods)))
	for i := range cheapest {
		cheapest[i] = ranking[i].pod
	}
	return cheapest
}

var phaseWorth = map[corev1.PodPhase]int{corev1.PodUnknown: 1, corev1.PodRunning: 2}

// worth lists what speaks for keeping a pod, the weightiest first.
func (o Order) worth(pod *corev1.Pod) []int {
	readyFor := 0
	if podstate.Ready(pod) {
		readyFor = o.age(podstate.Condition(pod, corev1.PodReady).LastTransitionTime.Time)
	}
	// A cost that does not parse counts as none.
	cost, _ := strconv.Atoi(pod.Annotations[corev1.PodDeletionCost])
	return []int{
		oneIf(pod.Spec.NodeName != ""),
		phaseWorth[pod.Status.Phase],
		oneIf(podstate.Ready(pod)),
		// A rollout counts on the pods that are not available going first.
		oneIf(podstate.Available(pod, o.MinReadySeconds, o.Now)),
		cost,
		-o.Crowding[pod.Spec.NodeName],
		readyFor,
		-mostRestarts(pod.Status.ContainerStatuses),
		-mostRestarts(sidecars(pod)),
		o.age(pod.CreationTimestamp.Time),
	}
}

// age is logarithmic, so that pods of much the same age go in random order. Always taking the
// newest would undo the spread over zones that the last scale-up made.
func (o Order) age(since time.Time) int {
	if since.IsZero() {
		return 0
	}
	return bits.Len64(uint64(max(0, o.Now.Sub(since))))
}

func mostRestarts(statuses []corev1.ContainerStatus) int {
	most := 0
	for _, status := range statuses {
		most = max(most, int(status.RestartCount))
	}
	return most
}

func sidecars(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.DeleteFunc(slices.Clone(pod.Status.InitContainerStatuses), func(status corev1.ContainerStatus) bool {
		return !slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool {
			return c.Name == status.Name && podstate.Sidecar(&c)
		})
	})
}

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}
