package disruption

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// readyPods returns a pod for each controller's name; "" is none.
func readyPods(controllers ...string) (pods []*corev1.Pod) {
	for i, name := range controllers {
		pod := &corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: "True"}}}}
		if pod.Name = fmt.Sprint(i); name != "" {
			pod.OwnerReferences = []metav1.OwnerReference{{Name: name, UID: types.UID(name), Controller: new(true)}}
		}
		pods = append(pods, pod)
	}
	return pods
}

// findOfFive knows two ReplicaSets of one Deployment that wants five pods.
func findOfFive(ref *metav1.OwnerReference) (workload, error) {
	if ref.Name != "old" && ref.Name != "new" {
		return workload{}, errGone
	}
	return workload{"deployment", 5}, nil
}

func TestPlan(t *testing.T) {
	for name, c := range map[string]struct {
		min, max string
		pods     []*corev1.Pod
		granted  time.Duration // how long ago pod 0 was granted its eviction
		want     string
	}{
		"a number needs no workload": {min: "2", pods: readyPods("", "job", ""), want: "3 of 3, needs 2, allows 1: SufficientPods"},
		"a share rounds up":          {min: "50%", pods: readyPods("old", "old", "new", "new"), want: "4 of 5, needs 3, allows 1: SufficientPods"},
		"a missing pod is spent":     {max: "1", pods: readyPods("old", "old", "new", "new"), want: "4 of 5, needs 4, allows 0: InsufficientPods"},
		"more than there are":        {max: "9", pods: readyPods("old"), want: "1 of 5, needs 0, allows 1: SufficientPods"},
		"only bare pods":             {max: "1", pods: readyPods("", ""), want: "2 of 0, needs 0, allows 0: InsufficientPods"},
		"an unknown workload":        {max: "1", pods: readyPods("job", "job"), want: "2 of 0, needs 0, allows 0: SyncFailed"},
		"an eviction under way":      {min: "1", pods: readyPods("", ""), granted: time.Minute, want: "1 of 2, needs 1, allows 0: InsufficientPods"},
		"an eviction that failed":    {min: "1", pods: readyPods("", ""), granted: evictionTimeout, want: "2 of 2, needs 1, allows 1: SufficientPods"},
	} {
		budget := &policyv1.PodDisruptionBudget{Status: policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: 7}}
		if budget.Spec.MinAvailable = new(intstr.Parse(c.min)); c.max != "" {
			budget.Spec = policyv1.PodDisruptionBudgetSpec{MaxUnavailable: new(intstr.Parse(c.max))}
		}
		if c.granted > 0 {
			budget.Status.DisruptedPods = map[string]metav1.Time{"0": {Time: now.Add(-c.granted)}}
		}
		o := plan(budget, c.pods, findOfFive, now)
		s := o.status
		got := fmt.Sprintf("%d of %d, needs %d, allows %d: %s", s.CurrentHealthy, s.ExpectedPods, s.DesiredHealthy, s.DisruptionsAllowed, s.Conditions[0].Reason)
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		if pending := len(s.DisruptedPods) > 0; pending != o.recheck.Equal(now.Add(evictionTimeout-c.granted)) {
			t.Errorf("%s: evictions pending: %t, but the recheck is at %v", name, pending, o.recheck)
		}
	}
}
