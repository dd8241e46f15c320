package nodehealth

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func nodeIn(zone string, ready corev1.ConditionStatus) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{corev1.LabelTopologyZone: zone}},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}},
	}
}

func TestPlanTaints(t *testing.T) {
	const prefix = "node.kubernetes.io/"
	for name, c := range map[string]struct {
		ready         corev1.ConditionStatus
		pressure      corev1.NodeConditionType
		cordon, evict bool
		has           []corev1.Taint
		want          []string
	}{
		"new and ready":       {ready: "True", has: []corev1.Taint{{Key: prefix + "not-ready", Effect: "NoSchedule"}}},
		"another's taint":     {ready: "True", has: []corev1.Taint{{Key: prefix + "out-of-service", Effect: "NoExecute"}}, want: []string{"out-of-service:NoExecute"}},
		"cordoned and short":  {ready: "True", pressure: corev1.NodeDiskPressure, cordon: true, want: []string{"disk-pressure:NoSchedule", "unschedulable:NoSchedule"}},
		"waiting for a turn":  {ready: "Unknown", want: []string{"unreachable:NoSchedule"}},
		"not ready":           {ready: "False", evict: true, want: []string{"not-ready:NoSchedule", "not-ready:NoExecute"}},
		"then falling silent": {ready: "Unknown", evict: true, has: []corev1.Taint{{Key: prefix + "not-ready", Effect: "NoExecute"}}, want: []string{"unreachable:NoSchedule", "unreachable:NoExecute"}},
		"back":                {ready: "True", evict: true, has: []corev1.Taint{{Key: prefix + "unreachable", Effect: "NoExecute"}}},
	} {
		node := nodeIn("", c.ready)
		node.Spec = corev1.NodeSpec{Unschedulable: c.cordon, Taints: c.has}
		node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{Type: c.pressure, Status: "True"})
		node.Spec.Taints = planTaints(node, c.evict, epoch)
		var got []string
		for _, taint := range node.Spec.Taints {
			got = append(got, taint.ToString()[len(prefix):])
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
		if !slices.Equal(planTaints(node, c.evict, epoch.Add(time.Hour)), node.Spec.Taints) {
			t.Errorf("%s: a second plan changes the taints", name)
		}
	}
}

func TestASteadyClockGivesExactlyTheGracePeriod(t *testing.T) {
	p, now := pulse{seen: epoch}, epoch
	for range 4 {
		v := p.check(DefaultGracePeriod, now, now)
		if v.silent {
			break
		}
		if now = now.Add(v.after); !v.at.IsZero() {
			now = v.at
		}
	}
	if waited := now.Sub(epoch); waited != DefaultGracePeriod || !p.check(DefaultGracePeriod, now, now).silent {
		t.Errorf("silent after %s", waited)
	}
}

func TestLeapsOfTheClockDoNotUseUpTheSecondChance(t *testing.T) {
	p := pulse{seen: epoch}
	for hours := range time.Duration(3) {
		if p.check(DefaultGracePeriod, epoch.Add((hours+1)*time.Hour), epoch).silent {
			t.Fatal("silent, though no real time has passed")
		}
	}
	if !p.check(DefaultGracePeriod, epoch.Add(3*time.Hour), epoch.Add(maxSecondChance)).silent {
		t.Error("not silent after its second chance")
	}
}

func TestPace(t *testing.T) {
	for zone, want := range map[tally]time.Duration{
		{ready: 1, unready: 2}:   normalPace,
		{ready: 3, unready: 3}:   normalPace,
		{ready: 2, unready: 3}:   never,
		{ready: 20, unready: 31}: cautiousPace,
		{ready: 0, unready: 5}:   normalPace,
	} {
		if got := zone.pace(); got != want {
			t.Errorf("%+v: got %s, want %s", zone, got, want)
		}
	}
}

func TestEachZoneTaintsOneNodeATurn(t *testing.T) {
	p, inA, inB := newPacer(DefaultGracePeriod), nodeIn("a", "Unknown"), nodeIn("b", "Unknown")
	for _, node := range []*corev1.Node{inA, inA, inB} {
		p.observe(nil, node, epoch)
	}
	expect := func(what string, node *corev1.Node, at time.Duration, want bool) {
		t.Helper()
		if got, _ := p.turn(node, epoch.Add(at)); got != want {
			t.Errorf("%s: turn taken = %t", what, got)
		}
	}
	expect("every node is silent", inA, 0, false)
	if !p.observe(inB, nodeIn("b", "True"), epoch) {
		t.Error("the first node to return must wake the others")
	}
	expect("the others may be on their way back", inA, DefaultGracePeriod-1, false)
	expect("they had their time", inA, DefaultGracePeriod, true)
	expect("the next node of the zone", inA, DefaultGracePeriod+normalPace-1, false)
	expect("a node of another zone", inB, DefaultGracePeriod, true)
	expect("the zone's next turn", inA, DefaultGracePeriod+normalPace, true)
}
