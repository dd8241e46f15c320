package pressure

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestThresholds(t *testing.T) {
	thresholds := Defaults()
	if err := thresholds.Set("memory.available<1Ki, pid.available<50%"); err != nil {
		t.Fatal(err)
	}
	got := thresholds.Crossed(map[Signal]Level{Memory: {1023, 1 << 30}, Disk: {2 << 30, 1 << 40}, Processes: {49, 100}})
	if !slices.Equal(got, []Signal{Memory, Processes}) {
		t.Errorf("crossed %v", got)
	}
	for _, bad := range []string{"", "memory<1", "memory.available>1", "memory.available<-1", "pid.available<101%", "pid.available<x"} {
		if thresholds.Set(bad) == nil {
			t.Errorf("%q was taken", bad)
		}
	}
}

func TestTheOrderOfVictims(t *testing.T) {
	use := func(name string, priority int32, asked, used int64) Use {
		return Use{Memory: used, Pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{
			Priority: &priority, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"memory": *size(asked)}}}},
		}}}
	}
	uses := []Use{use("critical", 2e9, 0, 900), use("within", -5, 500, 400), use("important", 9, 0, 800), use("a little", 0, 10, 20), use("a lot", 0, 10, 90)}
	var order []string
	for pod, _ := Victim(Memory, uses); pod != nil; pod, _ = Victim(Memory, uses) {
		order, uses = append(order, pod.Name), slices.DeleteFunc(uses, func(u Use) bool { return u.Pod == pod })
	}
	if want := []string{"a lot", "a little", "important", "within"}; !slices.Equal(order, want) {
		t.Errorf("got %q, want %q", order, want)
	}
}
