package statefulset

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// observe reads one word for each ordinal: "-" for no pod, or the revision's letter followed by
// "" (ready), "?" (never ready), "!" (no longer ready), "x" (failed) or "~" (terminating).
// The current revision is a, and the update is b.
func observe(replicas int32, pods string, edits ...func(*observed)) observed {
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: "db"}, Spec: appsv1.StatefulSetSpec{
		Replicas: &replicas, Selector: &metav1.LabelSelector{},
		UpdateStrategy: appsv1.StatefulSetUpdateStrategy{Type: appsv1.RollingUpdateStatefulSetStrategyType, RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{}},
	}}
	o := observed{set: set, now: now, current: version{"a", &set.Spec.Template}, update: version{"b", &set.Spec.Template},
		claim: func(string) *corev1.PersistentVolumeClaim { return nil }}
	for ordinal, word := range strings.Fields(pods) {
		if word == "-" {
			continue
		}
		pod, start := newPod(set, version{word[:1], &set.Spec.Template}, ordinal), metav1.NewTime(now.Add(-time.Hour))
		ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(now)}
		pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, StartTime: &start}
		switch word[1:] {
		case "":
			ready.Status = corev1.ConditionTrue
		case "?":
			ready.LastTransitionTime = start
		case "x":
			pod.Status.Phase = corev1.PodFailed
		case "~":
			pod.DeletionTimestamp = &start
		}
		pod.Status.Conditions = []corev1.PodCondition{ready}
		o.pods = append(o.pods, pod)
	}
	for _, edit := range edits {
		edit(&o)
	}
	return o
}

func parallel(o *observed) { o.set.Spec.PodManagementPolicy = appsv1.ParallelPodManagement }
func reverted(o *observed) { o.update = o.current }
func slow(o *observed)     { o.set.Spec.MinReadySeconds = 10 }
func onDelete(o *observed) { o.set.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType }
func fromTwo(o *observed)  { o.set.Spec.UpdateStrategy.RollingUpdate.Partition = ptr.To[int32](2) }
func halfDown(o *observed) {
	o.set.Spec.UpdateStrategy.RollingUpdate.MaxUnavailable = ptr.To(intstr.FromString("50%"))
}

func describe(s step) string {
	var words []string
	for _, pod := range s.create {
		words = append(words, fmt.Sprintf("+%d%s", ordinalIn(pod.Name, "db"), revisionOf(pod)))
	}
	for _, pod := range slices.Concat(s.remove, s.ended) {
		words = append(words, fmt.Sprintf("-%d", ordinalIn(pod.Name, "db")))
	}
	return strings.Join(words, " ")
}

func TestPlan(t *testing.T) {
	for _, c := range []struct {
		name string
		o    observed
		want string
	}{
		{"the lowest gap first", observe(4, "b - b -"), "+1b"},
		{"wait for readiness", observe(2, "b?"), ""},
		{"wait for minReadySeconds", observe(2, "b", slow), ""},
		{"wait until the name is free", observe(1, "b~"), ""},
		{"a failed pod makes way", observe(2, "bx"), "-0"},
		{"parallel fills every gap", observe(4, "b? - b~ -", parallel), "+1b +3b"},
		{"the highest goes first", observe(1, "b b b"), "-2"},
		{"the next waits for it", observe(1, "b b b~"), ""},
		{"nothing goes while a member is sick", observe(1, "b! b"), ""},
		{"a lone sick pod goes", observe(1, "b b b!"), "-2"},
		{"two sick pods stay", observe(1, "b b! b!"), ""},
		{"parallel removes all", observe(1, "b! b! b", parallel), "-1 -2"},
		{"update from the highest", observe(3, "a a b"), "-1"},
		{"shrink before updating", observe(2, "a a a"), "-2"},
		{"stop at the partition", observe(3, "a a b", fromTwo), ""},
		{"below it, the current revision", observe(3, "a - b", fromTwo), "+1a"},
		{"on delete", observe(2, "a c?", onDelete), ""},
		{"a share may be down, rounded up", observe(5, "a a a a a", halfDown), "-4 -3 -2"},
		{"sick pods count against it", observe(5, "a a a a b?", halfDown, parallel), "-3 -2"},
		{"parallel replaces the sick pod rather than a sound one", observe(3, "a! a a", parallel), "-0"},
		{"but not while the update is itself sick", observe(3, "a! a b?", parallel), ""},
		{"a reverted pod that never was ready", observe(2, "a b?", reverted), "-1"},
		{"a reverted pod that once was", observe(2, "a b!", reverted), ""},
		{"a broken update that was fixed forward", observe(2, "a c?"), "-1"},
		{"a first template that never worked", observe(2, "a?"), "-0"},
		{"a pod of a working revision gets its time", observe(3, "a a? a"), ""},
	} {
		if got := describe(plan(c.o)); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestAHugeSetIsFilledABurstAtATime(t *testing.T) {
	if n := len(plan(observe(2_000_000_000, "", parallel)).create); n != 500 {
		t.Errorf("creates %d", n)
	}
}

func withClaim(owners ...metav1.OwnerReference) func(*observed) {
	return func(o *observed) {
		o.set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}}}
		o.claim = func(name string) *corev1.PersistentVolumeClaim {
			return &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: owners}}
		}
	}
}

func TestWhoOwnsAClaim(t *testing.T) {
	stale, foreign := metav1.OwnerReference{Kind: "Pod", Name: "db-0"}, metav1.OwnerReference{Kind: "Backup", Controller: ptr.To(true)}
	for _, c := range []struct {
		whenScaled, whenDeleted appsv1.PersistentVolumeClaimRetentionPolicyType
		replicas                int32
		owners                  []metav1.OwnerReference
		want                    string
	}{
		{"Retain", "Retain", 0, []metav1.OwnerReference{stale}, ""},
		{"Retain", "Delete", 0, nil, "StatefulSet"},
		{"Delete", "Retain", 0, nil, "Pod"},
		{"Delete", "Delete", 0, nil, "Pod"},
		{"Delete", "Retain", 1, []metav1.OwnerReference{stale}, ""},
		{"Delete", "Delete", 1, []metav1.OwnerReference{stale}, "StatefulSet"},
		{"Delete", "Delete", 0, []metav1.OwnerReference{stale, foreign}, "Backup"},
	} {
		o := observe(c.replicas, "b", withClaim(c.owners...))
		o.set.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenScaled: c.whenScaled, WhenDeleted: c.whenDeleted}
		got := ""
		for _, ref := range plan(o).updateClaims[0].OwnerReferences {
			got += ref.Kind
		}
		if got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestNoPodStartsOnAClaimThatIsToBeDeleted(t *testing.T) {
	if s := plan(observe(1, "", withClaim(metav1.OwnerReference{Kind: "Pod", Name: "db-0"}))); len(s.create) > 0 || len(s.blocked) != 1 {
		t.Errorf("plans %q, and says %q", describe(s), s.blocked)
	}
}

func FuzzNames(f *testing.F) {
	f.Add("my-db-10", "my-db", "the-data")
	f.Add("db-01", "db", "data")
	f.Fuzz(func(t *testing.T, pod, set, template string) {
		ordinal := ordinalIn(pod, set)
		if ordinal < 0 {
			return
		}
		if name := fmt.Sprintf("%s-%d", set, ordinal); name != pod {
			t.Errorf("%q and %q share an ordinal", pod, name)
		}
		if claim := claimName(template, pod); !slices.Contains(possibleSets(claim), set) {
			t.Errorf("claim %q does not lead to %q", claim, set)
		}
	})
}
