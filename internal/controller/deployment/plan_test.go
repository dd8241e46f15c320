package deployment

import (
	"fmt"
	"slices"
	"strconv"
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

func templateOf(image string) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Image: image}}}}
}

// rolling returns a Deployment of the image "new".
func rolling(replicas int32, surge, unavailable string, edits ...func(*appsv1.Deployment)) *appsv1.Deployment {
	d := &appsv1.Deployment{Spec: appsv1.DeploymentSpec{
		Replicas: &replicas, Template: templateOf("new"), Selector: &metav1.LabelSelector{},
		RevisionHistoryLimit: ptr.To[int32](1), ProgressDeadlineSeconds: ptr.To[int32](60),
		Strategy: appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{
			MaxSurge: ptr.To(intstr.Parse(surge)), MaxUnavailable: ptr.To(intstr.Parse(unavailable))}},
	}}
	for _, edit := range edits {
		edit(d)
	}
	return d
}

func paused(d *appsv1.Deployment) { d.Spec.Paused = true }

func recreating(d *appsv1.Deployment) {
	d.Spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
}

// setsOf reads "image available/size [lagging|terminating], ...", oldest first, as last sized by d.
func setsOf(t *testing.T, d *appsv1.Deployment, text string) []*appsv1.ReplicaSet {
	var sets []*appsv1.ReplicaSet
	for i, item := range strings.FieldsFunc(text, func(c rune) bool { return c == ',' }) {
		rs := &appsv1.ReplicaSet{}
		if _, err := fmt.Sscanf(item, "%s %d/%d", &rs.Name, &rs.Status.AvailableReplicas, &rs.Status.Replicas); err != nil {
			t.Fatalf("%q: %v", item, err)
		}
		rs.Spec.Template = templateOf(rs.Name)
		rollout{d: d}.resize(rs, rs.Status.Replicas)
		rs.Annotations[revisionAnnotation] = strconv.Itoa(i + 1)
		if strings.HasSuffix(item, "lagging") {
			rs.Generation = 1
		}
		if strings.HasSuffix(item, "terminating") {
			rs.Status.TerminatingReplicas = ptr.To[int32](1)
		}
		sets = append(sets, rs)
	}
	return sets
}

func describe(s step) string {
	var parts []string
	if s.create != nil {
		parts = append(parts, fmt.Sprint("create ", size(s.create)))
	}
	for _, c := range s.update {
		if size(c.to) != size(c.from) {
			parts = append(parts, fmt.Sprint(c.to.Name, " to ", size(c.to)))
		}
	}
	for _, rs := range s.remove {
		parts = append(parts, "remove "+rs.Name)
	}
	return strings.Join(parts, ", ")
}

func TestPlanSizes(t *testing.T) {
	for _, c := range []struct {
		name       string
		d          *appsv1.Deployment
		sets, want string
	}{
		{"first rollout", rolling(10, "3", "2"), "", "create 10"},
		{"the new set takes the surge", rolling(10, "25%", "25%"), "old 10/10", "create 3"},
		{"old pods go down to the floor", rolling(10, "25%", "25%"), "old 10/10, new 0/3", "old to 8"},
		{"the room is refilled", rolling(10, "3", "2"), "old 8/8, new 0/3", "new to 5"},
		{"nothing moves until a pod is available", rolling(10, "3", "2"), "old 8/8, new 0/5", ""},
		{"an available pod frees an old one", rolling(10, "3", "2"), "old 8/8, new 1/5", "old to 7"},
		{"broken old pods go first", rolling(10, "3", "2"), "old 8/8, bad 0/5, new 0/0", "bad to 0"},
		{"a sick old set is not emptied for a sick new one", rolling(4, "1", "1"), "old 0/3, new 0/2", ""},
		{"limits that round to nothing", rolling(3, "0", "10%"), "old 3/3, new 0/0", "old to 2"},
		{"a status that lags is not counted on", rolling(10, "3", "2"), "old 10/8 lagging, new 0/3", ""},
		{"history beyond the limit goes", rolling(1, "1", "0"), "a 0/0, b 0/0, c 0/0, new 1/1", "remove a, remove b"},
		{"history stays during a rollout", rolling(1, "1", "0"), "a 0/0, b 0/0, c 1/1, new 0/1", ""},
		{"paused makes no new set", rolling(3, "1", "0", paused), "old 3/3", ""},
		{"recreate empties first", rolling(3, "0", "0", recreating), "old 3/3", "old to 0"},
		{"recreate waits for the last pod", rolling(3, "0", "0", recreating), "old 0/0 terminating", ""},
		{"recreate then fills", rolling(3, "0", "0", recreating), "old 0/0", "create 3"},
	} {
		if got := describe(plan(c.d, setsOf(t, c.d, c.sets), now)); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestScalingInARolloutIsProportional(t *testing.T) {
	for replicas, want := range map[int32]string{15: "new to 7, old to 11", 4: "old to 4, new to 3", 0: "old to 0, new to 0"} {
		d := rolling(replicas, "3", "2")
		sets := setsOf(t, rolling(10, "3", "2"), "old 8/8, new 0/5")
		whole := plan(d, sets, now)
		if got := describe(whole); got != want {
			t.Errorf("to %d: got %q, want %q", replicas, got, want)
		}
		sets[slices.Index(sets, whole.update[0].from)] = whole.update[0].to
		if got, want := describe(plan(d, sets, now)), describe(step{update: whole.update[1:]}); got != want {
			t.Errorf("to %d, interrupted after one write: got %q, want %q", replicas, got, want)
		}
	}
}

func TestRollingBackRenumbersTheOldSet(t *testing.T) {
	d := rolling(1, "1", "0")
	s := plan(d, setsOf(t, d, "new 0/0, later 1/1"), now)
	if got := s.update[0].to.Annotations; s.revision != "3" || got[revisionAnnotation] != "3" || got[historyAnnotation] != "1" {
		t.Errorf("revision %s, annotations %v", s.revision, got)
	}
}

func TestProgress(t *testing.T) {
	d := rolling(2, "1", "0")
	for _, c := range []struct {
		after      time.Duration
		paused     bool
		sets, want string
	}{
		{0, false, "old 2/2", reasonCreated},
		{time.Second, false, "old 2/2, new 0/1", reasonUpdated},
		{60 * time.Second, false, "old 2/2, new 0/1", reasonUpdated},
		{60 * time.Second, true, "old 2/2, new 0/1", reasonPaused},
		{time.Hour, false, "old 2/2, new 0/1", reasonResumed},
		{time.Hour + 59*time.Second, false, "old 2/2, new 0/1", reasonResumed},
		{time.Hour + 60*time.Second, false, "old 2/2, new 0/1", reasonTimedOut},
		{2 * time.Hour, false, "old 2/2, new 1/1", reasonUpdated},
		{2 * time.Hour, false, "old 0/0, new 2/2", reasonComplete},
		{9 * time.Hour, false, "old 0/0, new 1/2", reasonComplete},
	} {
		d.Spec.Paused = c.paused
		s := plan(d, setsOf(t, d, c.sets), now.Add(c.after))
		d.Status, d.Annotations = s.status, map[string]string{revisionAnnotation: s.revision}
		if got := find(d.Status, appsv1.DeploymentProgressing).Reason; got != c.want {
			t.Fatalf("after %v with %s: got %s, want %s", c.after, c.sets, got, c.want)
		}
	}
}

func TestSetsThatAreAlwaysRewrittenAreNotMadeForEver(t *testing.T) {
	d := rolling(1, "1", "0")
	var sets []*appsv1.ReplicaSet
	for collisions := range int32(2) {
		d.Status.CollisionCount = &collisions
		rs := plan(d, sets, now).create
		rs.Spec.Template.Spec.Hostname = "rewritten"
		sets = append(sets, rs)
	}
	if s := plan(d, sets, now); s.refusal == nil || s.create != nil {
		t.Errorf("plans %q, refuses with %v", describe(s), s.refusal)
	}
}
