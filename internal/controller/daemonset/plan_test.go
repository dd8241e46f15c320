package daemonset

import (
	"fmt"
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

func rolling(surge, unavailable string) *daemon {
	return newDaemon(&appsv1.DaemonSet{Spec: appsv1.DaemonSetSpec{UpdateStrategy: appsv1.DaemonSetUpdateStrategy{
		Type:          appsv1.RollingUpdateDaemonSetStrategyType,
		RollingUpdate: &appsv1.RollingUpdateDaemonSet{MaxSurge: ptr.To(intstr.Parse(surge)), MaxUnavailable: ptr.To(intstr.Parse(unavailable))},
	}}}, "new")
}

// siteOf reads pods, oldest first: "old" or "new", followed by "" (ready), "?" (not), "x" (failed)
// or "~" (terminating).
func siteOf(pods string, taints ...corev1.Taint) site {
	s := site{node: &corev1.Node{Spec: corev1.NodeSpec{Taints: taints}}}
	for i, word := range strings.Fields(pods) {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Name: word, Labels: map[string]string{hashLabel: word[:3]}, CreationTimestamp: metav1.NewTime(now.Add(time.Duration(i) * time.Second)),
		}}
		switch word[3:] {
		case "":
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(now)}}
		case "x":
			pod.Status.Phase = corev1.PodFailed
		case "~":
			pod.DeletionTimestamp = &metav1.Time{Time: now}
		}
		s.pods = append(s.pods, pod)
	}
	return s
}

func describe(v verdict) string {
	words := strings.Repeat("create ", len(v.create))
	for _, pod := range append(v.remove, v.ended...) {
		words += "-" + pod.Name + " "
	}
	if v.outdated {
		words += "waits "
	}
	return strings.TrimSpace(words + strings.Repeat("counts", int(v.tally.updating)))
}

func TestJudge(t *testing.T) {
	replacing, surging := rolling("0", "1"), rolling("1", "0")
	noSchedule, noExecute := corev1.Taint{Key: "k", Effect: corev1.TaintEffectNoSchedule}, corev1.Taint{Key: "k", Effect: corev1.TaintEffectNoExecute}
	for _, c := range []struct {
		name    string
		d       *daemon
		s       site
		itsTurn bool
		want    string
	}{
		{"an empty node", replacing, siteOf(""), false, "create counts"},
		{"settled", replacing, siteOf("new"), false, ""},
		{"a duplicate", replacing, siteOf("new new?"), false, "-new?"},
		{"a failed pod", replacing, siteOf("newx"), false, "-newx counts"},
		{"a terminating pod is waited for", replacing, siteOf("old~"), false, "counts"},
		{"a sound old pod waits", replacing, siteOf("old"), false, "waits"},
		{"and goes in its turn", replacing, siteOf("old"), true, "-old counts"},
		{"a sick old pod needs no turn", replacing, siteOf("old?"), false, "-old? counts"},
		{"NoSchedule gets no pod", replacing, siteOf("", noSchedule), false, ""},
		{"but keeps one", replacing, siteOf("new", noSchedule), false, ""},
		{"NoExecute does not", replacing, siteOf("new", noExecute), false, "-new"},
		{"a cordon is no obstacle", replacing, siteOf("", corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}), false, "create counts"},
		{"an unbound pod of a lost node", replacing, site{pods: siteOf("new?").pods}, false, "-new?"},
		{"surge: in its turn", surging, siteOf("old"), true, "create counts"},
		{"surge: a sick old pod needs no turn", surging, siteOf("old?"), false, "create counts"},
		{"surge: both run", surging, siteOf("old new?"), false, "counts"},
		{"surge: the new pod has failed", surging, siteOf("old newx"), false, "-newx counts"},
		{"surge: the new pod is available", surging, siteOf("old new"), false, "-old"},
		{"surge: a terminating pod is not waited for", surging, siteOf("old~"), false, "create"},
	} {
		if got := describe(c.d.judge(c.s, c.itsTurn, now)); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestTheLedgerGivesTurnsWithinTheLimitAndWakesForMinReadySeconds(t *testing.T) {
	d := rolling("0", "25%")
	d.set.Spec.MinReadySeconds = 10
	book, all := newLedger(d), news{}
	for i := range 10 {
		all.add(fmt.Sprint(i))
	}
	pods := "new"
	look := func(string, []string) (site, error) { return siteOf(pods), nil }
	if _, err := book.plan(all, look, now); err != nil || book.total.available != 0 || !book.nextDue().Equal(now.Add(10*time.Second)) {
		t.Fatalf("%+v, due at %v, error %v", book.total, book.nextDue(), err)
	}
	if _, err := book.plan(news{}, look, book.nextDue()); err != nil || book.total.available != 10 || !book.nextDue().IsZero() {
		t.Fatalf("%+v, due at %v, error %v", book.total, book.nextDue(), err)
	}
	pods = "old"
	if s, err := book.plan(all, look, now.Add(time.Hour)); err != nil || len(s.remove) != 3 {
		t.Errorf("25%% of 10 nodes are %d; error %v", len(s.remove), err)
	}
}
