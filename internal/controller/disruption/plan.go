package disruption

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/proa-run/proa/internal/controller/podstate"
)

// evictionTimeout is how long a granted eviction may take to delete its pod. After that it is
// taken to have failed, and the budget gets the pod back.
const evictionTimeout = 2 * time.Minute

// workload is the top controller of some pods, with the number that it wants.
type workload struct {
	uid      types.UID
	replicas int32
}

// finder returns the workload behind a pod's controller.
type finder func(controller *metav1.OwnerReference) (workload, error)

// outcome is a budget's new status, and what goes with it.
type outcome struct {
	status policyv1.PodDisruptionBudgetStatus
	// recheck is when the next granted eviction times out.
	recheck time.Time
	// spared are the pods whose eviction timed out.
	spared []*corev1.Pod
	// unmanaged counts the pods that a share of a workload cannot account for.
	unmanaged int
	// err says why the budget cannot be worked out. It then allows nothing.
	err error
}

func plan(budget *policyv1.PodDisruptionBudget, pods []*corev1.Pod, find finder, now time.Time) outcome {
	o := outcome{status: *budget.Status.DeepCopy()}
	o.countHealthy(pods, now)
	o.status.DisruptionsAllowed = 0
	if o.err = o.countWanted(budget.Spec, pods, find); o.err == nil {
		o.status.ObservedGeneration = budget.Generation
		if o.status.ExpectedPods > 0 {
			o.status.DisruptionsAllowed = max(o.status.CurrentHealthy-o.status.DesiredHealthy, 0)
		}
	}
	allowed := metav1.Condition{
		Type: policyv1.DisruptionAllowedCondition, Status: metav1.ConditionFalse, Reason: policyv1.InsufficientPodsReason,
		ObservedGeneration: o.status.ObservedGeneration, LastTransitionTime: metav1.NewTime(now),
	}
	if o.err != nil {
		allowed.Reason, allowed.Message = policyv1.SyncFailedReason, o.err.Error()
	} else if o.status.DisruptionsAllowed > 0 {
		allowed.Status, allowed.Reason = metav1.ConditionTrue, policyv1.SufficientPodsReason
	}
	meta.SetStatusCondition(&o.status.Conditions, allowed)
	return o
}

// countHealthy leaves out a pod whose eviction was granted, though it still looks healthy.
func (o *outcome) countHealthy(pods []*corev1.Pod, now time.Time) {
	granted := o.status.DisruptedPods
	o.status.DisruptedPods, o.status.CurrentHealthy = nil, 0
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil {
			continue
		}
		at, evicted := granted[pod.Name]
		if timeout := at.Add(evictionTimeout); evicted && now.Before(timeout) {
			if o.status.DisruptedPods == nil {
				o.status.DisruptedPods = map[string]metav1.Time{}
			}
			o.status.DisruptedPods[pod.Name] = at
			if o.recheck.IsZero() || timeout.Before(o.recheck) {
				o.recheck = timeout
			}
			continue
		}
		if evicted {
			o.spared = append(o.spared, pod)
		}
		if podstate.Ready(pod) {
			o.status.CurrentHealthy++
		}
	}
}

// countWanted takes a share, or a number of missing pods, from what the workloads want, not from
// the pods that exist: those shrink with each eviction.
func (o *outcome) countWanted(spec policyv1.PodDisruptionBudgetSpec, pods []*corev1.Pod, find finder) error {
	bound := spec.MaxUnavailable
	switch {
	case bound != nil:
	case spec.MinAvailable == nil:
		o.status.ExpectedPods, o.status.DesiredHealthy = 0, 0
		return nil
	case spec.MinAvailable.Type == intstr.Int:
		o.status.ExpectedPods, o.status.DesiredHealthy = int32(len(pods)), spec.MinAvailable.IntVal
		return nil
	default:
		bound = spec.MinAvailable
	}
	expected, err := o.expectedOf(pods, find)
	if err != nil {
		return err
	}
	n, err := intstr.GetScaledValueFromIntOrPercent(bound, int(expected), true)
	if err != nil {
		return err
	}
	o.status.ExpectedPods, o.status.DesiredHealthy = expected, int32(n)
	if spec.MaxUnavailable != nil {
		o.status.DesiredHealthy = max(expected-int32(n), 0)
	}
	return nil
}

func (o *outcome) expectedOf(pods []*corev1.Pod, find finder) (int32, error) {
	var expected int32
	asked, counted := map[types.UID]bool{}, map[types.UID]bool{}
	for _, pod := range pods {
		controller := metav1.GetControllerOfNoCopy(pod)
		if controller == nil {
			o.unmanaged++
			continue
		}
		if asked[controller.UID] {
			continue
		}
		asked[controller.UID] = true
		w, err := find(controller)
		if err != nil {
			return 0, fmt.Errorf("cannot tell how many pods %s %q wants (a whole number as minAvailable needs no answer): %w",
				controller.Kind, controller.Name, err)
		}
		if !counted[w.uid] {
			counted[w.uid] = true
			expected += w.replicas
		}
	}
	return expected, nil
}
