package replicaset

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/proa-run/proa/internal/controller/podcontrol"
	"github.com/proa-run/proa/internal/controller/podstate"
)

func TestAnAmendedCensusEqualsARecount(t *testing.T) {
	for seed := range uint64(20) {
		random, now := rand.New(rand.NewPCG(seed, 0)), now
		rs := &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{UID: "set"}}
		rs.Spec.MinReadySeconds, rs.Spec.Template.Labels = int32(seed%2*5), map[string]string{"app": "web"}
		pods := map[string]*corev1.Pod{}
		recount := func() *census {
			all := slices.Collect(maps.Values(pods))
			return newCensus(rs, all, status(rs, all, trouble{}, now), podstate.NextAvailable(all, rs.Spec.MinReadySeconds, now))
		}
		count, amended := recount(), 0
		for range 300 {
			now = now.Add(time.Second)
			name := strconv.Itoa(random.IntN(6))
			disturb(rs, pods, name, random.IntN(20), now)
			if !count.amend(rs, sets.New(name), func(name string) *corev1.Pod { return pods[name] }, now) {
				count = recount()
				continue
			}
			amended++
			if want := recount().status; !equality.Semantic.DeepEqual(count.status, want) {
				t.Fatalf("seed %d: got %v, want %v", seed, &count.status, &want)
			}
		}
		if amended < 100 {
			t.Errorf("seed %d: only %d of 300 changes needed no recount", seed, amended)
		}
	}
}

// disturb creates the named pod, or makes one of 20 moves with it. Most change its readiness.
func disturb(rs *appsv1.ReplicaSet, pods map[string]*corev1.Pod, name string, move int, now time.Time) {
	pod := pods[name].DeepCopy()
	switch {
	case pod == nil:
		pod = podcontrol.New(rs, appsv1.SchemeGroupVersion.WithKind("ReplicaSet"), &rs.Spec.Template)
		pod.Name = name
	case move < 2:
		delete(pods, name)
		return
	case move == 2:
		pod.Status.Phase = corev1.PodFailed
	case move == 3:
		pod.DeletionTimestamp = &metav1.Time{Time: now}
	case move == 4:
		pod.Labels = nil
	default:
		podstate.SetCondition(pod, corev1.PodReady, []corev1.ConditionStatus{corev1.ConditionTrue, corev1.ConditionFalse}[move%2], "", "", now)
	}
	pods[name] = pod
}
