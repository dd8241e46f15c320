//go:build peers && linux

package node

import (
	"context"
	"os"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/test/rig"
	"github.com/proa-run/proa/test/upstream"
	"github.com/proa-run/proa/test/upstream/daemon"
)

// This runs before TestMain leaves the network.
func init() {
	churned = 1100
	if os.Geteuid() == 0 && !inVM {
		must(upstream.Program(context.Background(), "kubelet"))
		must(upstream.InstallContainerd(context.Background()))
	}
}

func (c *cluster) containerd() *upstream.Containerd {
	runtime, err := upstream.StartContainerd(c.Context(), c.home+"/containerd", programs+"/actor.tar", rig.ActorImage)
	c.check(err)
	c.Cleanup(func() {
		c.check(runtime.Stop())
	})
	return runtime
}

// systems are the ways to run a pod, beside proa alone.
var systems = map[string]func(*cluster){
	"containerd": func(c *cluster) { c.up("--cri-endpoint", c.containerd().Socket) },
	"upstream": func(c *cluster) {
		plane, err := upstream.Start(c.Context(), c.home+"/plane", upstream.Options{ControllerManager: true, Scheduler: true})
		c.check(err)
		c.Cleanup(plane.Stop)
		c.kubeconfig = plane.Kubeconfig
		c.check(c.connect().containerd().StartKubelet(c.Context(), c.kubeconfig))
	},
}

// Beyond what a scenario awaits, its whole last status must be upstream's, but for times, IDs,
// addresses and the wording of messages.
func TestScenariosAgreeWithUpstream(t *testing.T) {
	results := map[string]map[string]corev1.PodStatus{}
	systems["proa"] = func(c *cluster) { c.up() }
	for _, name := range []string{"upstream", "proa", "containerd"} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			systems[name](c)
			results[name] = c.play(name)
			// Upstream shows a pod's end a moment before, or after, that of its sandbox.
			for _, status := range results[name] {
				for i, condition := range status.Conditions {
					if condition.Type == corev1.PodReadyToStartContainers && (status.Phase == corev1.PodSucceeded || status.Phase == corev1.PodFailed) {
						status.Conditions[i].Status = ""
					}
				}
			}
			c.streams()
		})
	}
	alike := gocmp.Options{
		cmpopts.EquateEmpty(), cmpopts.IgnoreTypes(metav1.Time{}, &metav1.Time{}),
		cmpopts.SortSlices(func(a, b corev1.PodCondition) bool { return a.Type < b.Type }),
		cmpopts.SortSlices(func(a, b corev1.VolumeMountStatus) bool { return a.MountPath < b.MountPath }),
		cmpopts.IgnoreFields(corev1.PodStatus{}, "HostIP", "HostIPs", "PodIP", "PodIPs", "Message"),
		cmpopts.IgnoreFields(corev1.PodCondition{}, "Message"),
		// Debian's containerd is too old to report a user.
		cmpopts.IgnoreFields(corev1.ContainerStatus{}, "ContainerID", "ImageID", "User"),
		cmpopts.IgnoreFields(corev1.ContainerStateWaiting{}, "Message"),
		cmpopts.IgnoreFields(corev1.ContainerStateTerminated{}, "ContainerID", "Message"),
		cmpopts.IgnoreFields(corev1.VolumeMountStatus{}, "Name"),
		// Upstream forgets the run before the last when it collects its container.
		gocmp.FilterValues(func(a, b corev1.ContainerStatus) bool {
			return a.State.Terminated != nil && a.LastTerminationState != b.LastTerminationState
		},
			gocmp.Transformer("forget", func(s corev1.ContainerStatus) corev1.ContainerStatus {
				s.LastTerminationState = corev1.ContainerState{}
				return s
			})),
	}
	for _, system := range []string{"proa", "containerd"} {
		same := 0
		for name, want := range results["upstream"] {
			if got, ran := results[system][name]; ran && gocmp.Equal(want, got, alike) {
				same++
			} else if ran {
				t.Errorf("%s (-upstream +%s):\n%s", name, system, gocmp.Diff(want, got, alike))
			}
		}
		t.Logf("%s ran %d scenarios, %d of them with the status that upstream gave", system, len(results[system]), same)
	}
}

func TestUpstreamsKubeletJoinsProa(t *testing.T) {
	c := newCluster(t)
	server := must(daemon.Start(c.home, programs+"/proa", "server", "--data-dir", c.home+"/data"))
	t.Cleanup(server.Stop)
	c.await("ok", func() string { return c.kubectl("get", "--raw", "/readyz") })
	c.check(c.connect().containerd().StartKubelet(t.Context(), c.kubeconfig))
	c.play("upstream")
	c.streams()
}

func TestWhyOnUpstream(t *testing.T) {
	c := newCluster(t)
	systems["upstream"](c)
	c.breakApplications("upstream")
}
