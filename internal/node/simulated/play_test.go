package simulated

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"pgregory.net/rapid"

	"github.com/proa-run/proa/internal/node/lifecycle"
)

func drawPod(t *rapid.T) (*corev1.Pod, []string) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{}}}
	pod.Spec.RestartPolicy = rapid.SampledFrom([]corev1.RestartPolicy{"Always", "OnFailure", "Never"}).Draw(t, "policy")
	suffixes := []string{""}
	for i, sidecar := range rapid.SliceOfN(rapid.Bool(), 0, 3).Draw(t, "sidecars") {
		c := corev1.Container{Name: fmt.Sprint("init", i)}
		if sidecar {
			c.RestartPolicy = ptr.To(corev1.ContainerRestartPolicyAlways)
		}
		pod.Spec.InitContainers, suffixes = append(pod.Spec.InitContainers, c), append(suffixes, "."+c.Name)
	}
	pod.Spec.Containers = []corev1.Container{{Name: "a"}, {Name: "b"}}
	return pod, append(suffixes, ".a")
}

// Whatever the annotations say and whenever they change, one look settles a pod, and its status
// alone carries it on: a second look, as after a restart, finds nothing to write.
func TestOneLookSettlesAPod(t *testing.T) {
	settings := [][2]string{
		{Ready, "false"}, {Ready, "true"}, {Waiting, "ErrImagePull"}, {Waiting, ""}, {ExitCode, "0"}, {ExitCode, "1"},
		{ExitAfter, "20s"}, {ExitAfter, "1h"}, {ExitRuns, "0"}, {ExitRuns, "3"},
	}
	rapid.Check(t, func(t *rapid.T) {
		pod, suffixes := drawPod(t)
		now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
		look := func() corev1.PodStatus {
			p := newPlay(pod, now)
			p.state.PodIP = "10.0.0.1"
			if step := p.advance(); !step.Wake.IsZero() && !step.Wake.After(now) {
				t.Fatalf("asked to wake at %s, which has passed", step.Wake)
			}
			return lifecycle.Status(pod, p.state, now)
		}
		for i := 0; i < 20 && !lifecycle.Terminal(pod); i++ {
			setting := rapid.SampledFrom(settings).Draw(t, "setting")
			pod.Annotations[setting[0]+rapid.SampledFrom(suffixes).Draw(t, "container")] = setting[1]
			now = now.Add(rapid.SampledFrom([]time.Duration{0, 15 * time.Second, time.Hour}).Draw(t, "pause"))
			before := pod.Status
			pod.Status = look()
			checkProgress(t, pod, before)
			if diff := cmp.Diff(pod.Status, look()); diff != "" {
				t.Fatalf("a second look changed the status:\n%s", diff)
			}
		}
		pod.DeletionTimestamp = &metav1.Time{Time: now}
		if pod.Status = look(); !lifecycle.Terminal(pod) {
			t.Fatalf("a deleted pod is %s", pod.Status.Phase)
		}
	})
}

func checkProgress(t *rapid.T, pod *corev1.Pod, before corev1.PodStatus) {
	if before.Phase == corev1.PodRunning && pod.Status.Phase == corev1.PodPending {
		t.Fatal("a running pod became pending")
	}
	for i, c := range pod.Status.ContainerStatuses {
		if before.Phase != "" && c.RestartCount < before.ContainerStatuses[i].RestartCount || pod.Spec.RestartPolicy == "Never" && c.RestartCount > 0 {
			t.Fatalf("container %s has %d restarts", c.Name, c.RestartCount)
		}
		for j, init := range pod.Status.InitContainerStatuses {
			if c.ContainerID != "" && pod.Spec.InitContainers[j].RestartPolicy == nil && !init.Ready {
				t.Fatalf("container %s ran before %s had succeeded", c.Name, init.Name)
			}
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for key, value := range map[string]string{
		Ready: "no", ExitCode: "256", ExitRuns: "-1", ExitAfter: "5", StopAfter: "-1s", CPU: "lots", Memory: "-1",
		Prefix + "redy": "false", Ready + ".nobody": "false",
	} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app"}}}}
		pod.Annotations = map[string]string{key: value}
		if scripts, err := scriptsOf(pod); err == nil || !strings.Contains(err.Error(), key) || len(scripts) > 0 {
			t.Errorf("%s: %s gives %v, %v", key, value, scripts, err)
		}
	}
}

func TestAddressPoolIsExhaustedExactly(t *testing.T) {
	pool := newAddressPool(netip.MustParsePrefix("10.0.0.0/30"))
	holder := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "old"}, Status: corev1.PodStatus{PodIP: "10.0.0.2"}}
	pool.observe(nil, holder)
	for _, want := range []string{"10.0.0.1", "10.0.0.3", ""} {
		if got, err := pool.reserve("new"); got != want || (err != nil) != (want == "") {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	}
	pool.observe(holder, nil)
	if got, err := pool.reserve("new"); got != "10.0.0.2" {
		t.Errorf("after a pod has gone, got %q, %v", got, err)
	}
}
