package testcluster_test

import (
	"os"
	"runtime"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/proa-run/proa/internal/cluster/clustertest"
	"github.com/proa-run/proa/testcluster"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func webTemplate() corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "web"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web"}}},
	}
}

func webDeployment() *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(3)), Selector: &metav1.LabelSelector{MatchLabels: webTemplate().Labels}, Template: webTemplate(),
	}}
}

func TestManyClustersRunWorkloadsInOneProcess(t *testing.T) {
	for range 3 {
		t.Run("", func(t *testing.T) {
			t.Parallel()
			deployments := kubernetes.NewForConfigOrDie(testcluster.Start(t, testcluster.Nodes(2))).AppsV1().Deployments("default")
			must(deployments.Create(t.Context(), webDeployment(), metav1.CreateOptions{}))
			clustertest.Eventually(t, "three replicas are available", func() bool {
				return must(deployments.Get(t.Context(), "web", metav1.GetOptions{})).Status.AvailableReplicas == 3
			})
		})
	}
}

func TestAStoppedClusterLeavesNoFileAndNoGoroutine(t *testing.T) {
	cycle := func() string {
		c := must(testcluster.New(t.Context()))
		for range 2 {
			if err := c.Stop(); err != nil {
				t.Fatal(err)
			}
		}
		return c.Kubeconfig()
	}
	// Libraries start a few goroutines once for the process.
	cycle()
	before := runtime.NumGoroutine()
	if _, err := os.Stat(cycle()); err == nil {
		t.Error("the kubeconfig is still there")
	}
	clustertest.Eventually(t, "every goroutine ends", func() bool { return runtime.NumGoroutine() <= before })
}

func TestAdvanceMakesACronJobFire(t *testing.T) {
	c := must(testcluster.New(t.Context()))
	t.Cleanup(func() { _ = c.Stop() })
	batch := kubernetes.NewForConfigOrDie(c.Config()).BatchV1()
	template := webTemplate()
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	must(batch.CronJobs("default").Create(t.Context(), &batchv1.CronJob{
		ObjectMeta: metav1.ObjectMeta{Name: "nightly"},
		Spec:       batchv1.CronJobSpec{Schedule: "@daily", JobTemplate: batchv1.JobTemplateSpec{Spec: batchv1.JobSpec{Template: template}}},
	}, metav1.CreateOptions{}))
	tomorrow := c.Now().Add(24 * time.Hour)
	c.Advance(25 * time.Hour)
	if now := c.Now(); now.Before(tomorrow) {
		t.Errorf("the clock shows %s", now)
	}
	clustertest.Eventually(t, "there is a Job", func() bool { return len(must(batch.Jobs("default").List(t.Context(), metav1.ListOptions{})).Items) > 0 })
}

func TestThePresetsRunOnlyWhatTheySay(t *testing.T) {
	plain := kubernetes.NewForConfigOrDie(testcluster.Start(t, testcluster.Envtest()))
	cleaning := kubernetes.NewForConfigOrDie(testcluster.Start(t, testcluster.EnvtestWithCleanup()))
	ctx, create := t.Context(), metav1.CreateOptions{}
	for _, clients := range []*kubernetes.Clientset{plain, cleaning} {
		must(clients.AppsV1().Deployments("default").Create(ctx, webDeployment(), create))
		must(clients.CoreV1().Pods("default").Create(ctx, &corev1.Pod{Spec: webTemplate().Spec, ObjectMeta: metav1.ObjectMeta{
			Name: "orphan", OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "gone", UID: "gone"}},
		}}, create))
		must(clients.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "doomed"}}, create))
		must(clients.CoreV1().PersistentVolumeClaims("doomed").Create(ctx, &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Name: "data"},
			Spec: corev1.PersistentVolumeClaimSpec{
				AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
			},
		}, create))
		if err := clients.CoreV1().Namespaces().Delete(ctx, "doomed", metav1.DeleteOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	gone := func(clients *kubernetes.Clientset) (pod, namespace bool) {
		_, podErr := clients.CoreV1().Pods("default").Get(ctx, "orphan", metav1.GetOptions{})
		_, namespaceErr := clients.CoreV1().Namespaces().Get(ctx, "doomed", metav1.GetOptions{})
		return apierrors.IsNotFound(podErr), apierrors.IsNotFound(namespaceErr)
	}
	clustertest.Eventually(t, "the orphan and the namespace go", func() bool { pod, namespace := gone(cleaning); return pod && namespace })
	if pod, namespace := gone(plain); pod || namespace {
		t.Error("plain envtest cleaned up")
	}
	for _, clients := range []*kubernetes.Clientset{plain, cleaning} {
		sets, nodes := must(clients.AppsV1().ReplicaSets("").List(ctx, metav1.ListOptions{})), must(clients.CoreV1().Nodes().List(ctx, metav1.ListOptions{}))
		if len(sets.Items)+len(nodes.Items) > 0 {
			t.Errorf("there are %d ReplicaSets and %d nodes", len(sets.Items), len(nodes.Items))
		}
	}
}
