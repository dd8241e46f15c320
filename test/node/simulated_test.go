package node_test

import (
	"fmt"
	"io"
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metrics "k8s.io/metrics/pkg/client/clientset/versioned/typed/metrics/v1beta1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/internal/cluster/clustertest"
)

const (
	oneContainer = "containers: [{name: app, image: app}]"
	// The annotations are spelled out here, as users' files have them: none may be renamed.
	sim = "simulate.proa.run/"
)

// fleet is a cluster of simulated nodes whose clock moves only when the test moves it.
type fleet struct {
	user
	cluster *cluster.Cluster
	clock   *clocktesting.FakeClock
}

func startFleet(t *testing.T, config cluster.Config) fleet {
	clock := clocktesting.NewFakeClock(time.Now().Truncate(time.Second))
	config.Simulate, config.Clock, config.Disable = 2, clock, []string{"controllers", "scheduler", "ServiceAccount"}
	c := clustertest.Start(t, config)
	return fleet{newUser(t, c, "simulated-1"), c, clock}
}

// pass moves the clock in steps until the pod is as summary says, and returns how far it moved.
func (f fleet) pass(p pod, step time.Duration, summary string) time.Duration {
	f.Helper()
	began := f.clock.Now()
	f.poll(func() string { f.clock.Step(step); return p.summary() }, summary, func(got string) bool { return got == summary })
	return f.clock.Since(began)
}

func TestSimulatedPodIsReadyInOneWrite(t *testing.T) {
	f := startFleet(t, cluster.Config{})
	watch := must(f.pods().Watch(t.Context(), metav1.ListOptions{}))(t)
	defer watch.Stop()
	p := f.run("initContainers: [{name: init, image: a}, {name: side, image: a, restartPolicy: Always}]\n" + oneContainer)
	p.await("Running Ready Completed:0 running running").patch(annotating("marker=set"))
	var history []string
	for range 3 {
		event := <-watch.ResultChan()
		seen := event.Object.(*corev1.Pod)
		history = append(history, string(seen.Status.Phase)+seen.Annotations["marker"])
	}
	f.equal("the writes", strings.Join(history, " "), "Pending Running Runningset")
	f.equal("the host's address", p.get().Status.HostIP, f.getNode().Status.Addresses[0].Address)

	stream := must(p.pods().GetLogs(p.name, &corev1.PodLogOptions{Container: "app", Follow: true}).Stream(t.Context()))(t)
	defer func() { _ = stream.Close() }()
	p.delete(30)
	p.await("gone")
	f.equal("the log", string(must(io.ReadAll(stream))(t)), "This container is simulated: no process runs.\n")
}

func TestAnnotationsDecideWhatAPodDoes(t *testing.T) {
	f := startFleet(t, cluster.Config{})
	const two = "containers: [{name: a, image: a}, {name: b, image: b}]"
	for _, c := range []struct{ spec, annotations, want string }{
		{oneContainer, "ready=false", "Running running"},
		{two, "ready=false ready.a=true ready.b=true", "Running Ready running running"},
		{two, "waiting.b=ImagePullBackOff", "Pending running ImagePullBackOff"},
		{"restartPolicy: Never\n" + two, "exit-code=0", "Succeeded Completed:0 Completed:0"},
		{"restartPolicy: Never\n" + two, "exit-code=0 exit-code.b=7", "Failed Completed:0 Error:7"},
		{oneContainer, "exit-code=1", "Running CrashLoopBackOff+1"},
		{oneContainer, "exit-code=1 exit-runs=1", "Running Ready running+1"},
		{"restartPolicy: Never\ninitContainers: [{name: init, image: a}]\n" + oneContainer, "exit-code.init=2", "Failed Error:2 PodInitializing"},
	} {
		f.run(c.spec, strings.Fields(sim+strings.ReplaceAll(c.annotations, " ", " "+sim))...).await(c.want)
	}

	mistaken := f.run(oneContainer, sim+"ready=perhaps").await("Pending CreateContainerConfigError")
	f.until(mistaken.events, `annotation simulate.proa.run/ready: "perhaps" is neither true nor false`)
	mistaken.patch(annotating(sim + "ready=true"))
	mistaken.await("Running Ready running")
}

func TestSimulatedTime(t *testing.T) {
	f := startFleet(t, cluster.Config{})
	atLeast := func(what string, took, want time.Duration) {
		if took < want {
			t.Errorf("%s took %s, want %s", what, took, want)
		}
	}
	p := f.run("restartPolicy: Never\n"+oneContainer, sim+"exit-after=1h").await("Running Ready running")
	atLeast("the run", f.pass(p, 20*time.Minute, "Succeeded Completed:0"), time.Hour)

	p = f.run(oneContainer, sim+"exit-code=1", sim+"exit-runs=3").await("Running CrashLoopBackOff+1")
	atLeast("two backoffs", f.pass(p, 5*time.Second, "Running Ready running+3"), 30*time.Second)

	p = f.run("activeDeadlineSeconds: 60\n" + oneContainer).await("Running Ready running")
	atLeast("the deadline", f.pass(p, 20*time.Second, "Failed DeadlineExceeded Error:143"), time.Minute)

	p = f.run(oneContainer, sim+"stop-after=1h").await("Running Ready running")
	p.patch(`{"metadata": {"finalizers": ["example.com/hold"]}}`)
	p.delete(40)
	atLeast("the grace period", f.pass(p, 10*time.Second, "Failed Error:137"), 40*time.Second)
	p.patch(`{"metadata": {"finalizers": null}}`)
	p.await("gone")
}

func (f fleet) sinceHeartbeat() string {
	lease, err := f.api.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(f.Context(), f.node, metav1.GetOptions{})
	if err != nil {
		return err.Error()
	}
	return "[" + f.clock.Since(lease.Spec.RenewTime.Time).String() + "]"
}

func TestStoppedNodeIsSilentAndRecovers(t *testing.T) {
	f := startFleet(t, cluster.Config{})
	neighbour := f
	neighbour.node = "simulated-2"
	kept, deleted := f.run(oneContainer).await("Running Ready running"), f.run(oneContainer).await("Running Ready running")
	f.until(f.sinceHeartbeat, "[0s]")
	f.patchNode(annotating(sim + "stopped=true"))
	f.patchNode(markUnknown, "status")
	kept.patch(markUnready, "status")
	deleted.delete(30)
	version := neighbour.getNode().ResourceVersion
	f.clock.Step(5 * time.Hour)
	neighbour.until(neighbour.sinceHeartbeat, "[0s]")
	neighbour.run(oneContainer).await("Running Ready running")
	f.equal("the version of a node that only beat", neighbour.getNode().ResourceVersion, version)
	f.equal("the silence", f.sinceHeartbeat()+" "+kept.summary()+", "+deleted.summary(), "[5h0m0s] Running running, Running Ready running")

	f.patchNode(annotating(sim + "stopped=false"))
	f.until(f.nodeReady, "True")
	f.equal("the time since the heartbeat", f.sinceHeartbeat(), "[0s]")
	kept.await("Running Ready running")
	deleted.await("gone")
}

func TestRestartKeepsAddressesAndCapacity(t *testing.T) {
	config := cluster.Config{DataDir: t.TempDir(), PodCIDR: netip.MustParsePrefix("10.244.0.0/24")}
	f := startFleet(t, config)
	f.patchNode(`{"status": {"allocatable": {"cpu": "2", "example.com/gpu": "4"}}}`, "status")
	first := f.run(oneContainer).await("Running Ready running").get()
	f.check(f.cluster.Stop())

	f = startFleet(t, config)
	second := f.run(oneContainer).await("Running Ready running").get()
	if second.Status.PodIP == first.Status.PodIP {
		t.Errorf("two pods have the address %s", first.Status.PodIP)
	}
	f.equal("the first pod's version", pod{f.user, first.Name}.get().ResourceVersion, first.ResourceVersion)
	allocatable := f.getNode().Status.Allocatable
	f.equal("what is allocatable", fmt.Sprint(allocatable.Cpu(), allocatable.Name("example.com/gpu", "")), "2 4")
}

func TestPodWaitsForAnAddress(t *testing.T) {
	f := startFleet(t, cluster.Config{PodCIDR: netip.MustParsePrefix("10.244.0.0/28")})
	var last pod
	for range 15 {
		last = f.run(oneContainer).await("Running Ready running")
	}
	extra := f.run(oneContainer).await("Pending ContainerCreating")
	f.until(extra.events, "FailedCreatePodSandBox: every address of the pod range 10.244.0.0/28 is taken")
	freed := last.get().Status.PodIP
	last.delete(0)
	f.pass(extra, time.Second, "Running Ready running")
	f.equal("the address", extra.get().Status.PodIP, freed)
}

func TestMetricsAPI(t *testing.T) {
	f := startFleet(t, cluster.Config{})
	busy := f.run("containers: [{name: a, image: a}, {name: b, image: b}]", sim+"cpu=250m", sim+"memory.b=64Mi").await("Running Ready running running")
	busy.patch(`{"metadata": {"labels": {"busy": "yes"}}}`)
	f.run(oneContainer, sim+"cpu=1").await("Running Ready running")
	pending := f.run(oneContainer, sim+"cpu=9", sim+"waiting=ErrImagePull").await("Pending ErrImagePull")
	api := must(metrics.NewForConfig(f.cluster.RESTConfig()))(t)
	pods := api.PodMetricses(metav1.NamespaceDefault)

	selected := must(pods.List(t.Context(), metav1.ListOptions{LabelSelector: "busy=yes"}))(t).Items
	if len(selected) != 1 {
		t.Fatalf("the selector gave %v", selected)
	}
	a, b := selected[0].Containers[0].Usage, selected[0].Containers[1].Usage
	f.equal("the pod's use", fmt.Sprint(a.Cpu(), a.Memory(), b.Cpu(), b.Memory()), "250m 0 250m 64Mi")
	f.equal("the number of running pods", fmt.Sprint(len(must(api.PodMetricses("").List(t.Context(), metav1.ListOptions{}))(t).Items)), "2")
	node := must(api.NodeMetricses().Get(t.Context(), f.node, metav1.GetOptions{}))(t).Usage
	f.equal("the node's use", fmt.Sprint(node.Cpu(), node.Memory()), "1500m 64Mi")

	if _, err := pods.Get(t.Context(), pending.name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("a pending pod gave %v", err)
	}
	for _, options := range []metav1.ListOptions{{LabelSelector: "a b"}, {FieldSelector: "spec.nodeName=x"}} {
		if _, err := pods.List(t.Context(), options); !apierrors.IsBadRequest(err) {
			t.Errorf("%v gave %v", options, err)
		}
	}
	f.patchNode(annotating(sim + "stopped=true"))
	if nodes := must(api.NodeMetricses().List(t.Context(), metav1.ListOptions{}))(t).Items; len(nodes) != 1 {
		t.Errorf("with one of two nodes stopped, got %v", nodes)
	}
}
