package testcluster_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	metrics "k8s.io/metrics/pkg/client/clientset/versioned/typed/metrics/v1beta1"

	"github.com/proa-run/proa/internal/cluster/clustertest"
	"github.com/proa-run/proa/testcluster"
)

func TestSteeringAPodAndItsNode(t *testing.T) {
	ctx := t.Context()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	c, err := testcluster.New(ctx)
	check(err)
	defer func() { check(c.Stop()) }()
	const namespace, name, node = "default", "web", "simulated-1"
	pods := kubernetes.NewForConfigOrDie(c.Config()).CoreV1().Pods(namespace)
	usage := metrics.NewForConfigOrDie(c.Config()).PodMetricses(namespace)
	_, err = pods.Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{
		NodeName: node, RestartPolicy: corev1.RestartPolicyOnFailure, Containers: []corev1.Container{{Name: "app", Image: "app"}},
	}}, metav1.CreateOptions{})
	check(err)
	await := func(want string) {
		t.Helper()
		clustertest.Eventually(t, want, func() bool {
			pod, err := pods.Get(ctx, name, metav1.GetOptions{})
			check(err)
			s := pod.Status.ContainerStatuses
			return len(s) == 1 && fmt.Sprintf("%s ready=%t restarts=%d", pod.Status.Phase, s[0].Ready, s[0].RestartCount) == want
		})
	}

	await("Running ready=true restarts=0")
	check(c.ExitPod(ctx, namespace, name, 1))
	await("Running ready=true restarts=1")
	check(c.SetPodReady(ctx, namespace, name, false))
	await("Running ready=false restarts=1")

	if err := c.SetPodUsage(ctx, namespace, name, "much", "1Mi"); err == nil {
		t.Error("a usage that is no quantity was accepted")
	}
	check(c.SetPodUsage(ctx, namespace, name, "300m", "1Mi"))
	check(c.StopNode(ctx, node))
	if _, err := usage.Get(ctx, name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("on a stopped node, the pod's usage gave %v", err)
	}
	check(c.ResumeNode(ctx, node))
	measured, err := usage.Get(ctx, name, metav1.GetOptions{})
	check(err)
	if got := measured.Containers[0].Usage.Cpu().String(); got != "300m" {
		t.Errorf("the pod uses %s of CPU", got)
	}

	check(c.ExitPod(ctx, namespace, name, 0))
	await("Succeeded ready=false restarts=1")
	if err := c.StopNode(ctx, "nowhere"); !apierrors.IsNotFound(err) {
		t.Errorf("stopping a node that does not exist gave %v", err)
	}
}
