package noexecute

import (
	"math"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func at(second int64) time.Time { return time.Unix(second, 0) }

func taint(key string) corev1.Taint {
	return corev1.Taint{Key: key, Effect: corev1.TaintEffectNoExecute}
}

func TestDeadline(t *testing.T) {
	taints := []timedTaint{{taint("old"), at(100)}, {taint("new"), at(500)}}
	tolerate := func(key string, seconds *int64) corev1.Toleration {
		return corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, TolerationSeconds: seconds}
	}
	for name, c := range map[string]struct {
		tolerations   []corev1.Toleration
		arrived, want time.Time
	}{
		"tolerates nothing":          {want: at(100)},
		"tolerates one of two":       {tolerations: []corev1.Toleration{tolerate("old", nil)}, want: at(500)},
		"tolerates all for ever":     {tolerations: []corev1.Toleration{tolerate("", nil)}},
		"each taint has its own age": {tolerations: []corev1.Toleration{tolerate("old", nil), tolerate("new", new(int64(30)))}, want: at(530)},
		"the first match decides":    {tolerations: []corev1.Toleration{tolerate("", new(int64(900))), tolerate("", new(int64(1)))}, want: at(1000)},
		"came after the taints":      {tolerations: []corev1.Toleration{tolerate("", new(int64(30)))}, arrived: at(800), want: at(830)},
		"too long for a Duration":    {tolerations: []corev1.Toleration{tolerate("", new(int64(math.MaxInt64)))}, want: at(100 + longest)},
	} {
		if got, _ := deadline(&corev1.Pod{Spec: corev1.PodSpec{Tolerations: c.tolerations}}, taints, c.arrived); !got.Equal(c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestRetime(t *testing.T) {
	started, now := at(100), at(200)
	for name, c := range map[string]struct {
		known       []timedTaint
		added, want time.Time
	}{
		"added while running":    {added: at(150), want: at(150)},
		"added before a restart": {added: at(50), want: now},
		"added in the future":    {added: at(900), want: now},
		"took over from its twin": {
			known: []timedTaint{{taint(corev1.TaintNodeNotReady), at(120)}}, added: at(190), want: at(120),
		},
	} {
		unreachable := taint(corev1.TaintNodeUnreachable)
		unreachable.TimeAdded = &metav1.Time{Time: c.added}
		got := retime(c.known, []corev1.Taint{{Key: "mild", Effect: corev1.TaintEffectNoSchedule}, unreachable}, started, now)
		if len(got) != 1 || !got[0].since.Equal(c.want) {
			t.Errorf("%s: got %v, want one taint since %v", name, got, c.want)
		}
	}
}
