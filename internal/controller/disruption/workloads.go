package disruption

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/scale"
)

var (
	deploymentKind = schema.GroupKind{Group: appsv1.GroupName, Kind: "Deployment"}
	replicaSetKind = schema.GroupKind{Group: appsv1.GroupName, Kind: "ReplicaSet"}

	// builtIn holds the workloads whose size is watched. That of any other kind is asked for.
	builtIn = map[schema.GroupKind]client.Resource{
		deploymentKind: appsv1.SchemeGroupVersion.WithResource("deployments"),
		replicaSetKind: appsv1.SchemeGroupVersion.WithResource("replicasets"),
		{Group: appsv1.GroupName, Kind: "StatefulSet"}: appsv1.SchemeGroupVersion.WithResource("statefulsets"),
		{Kind: "ReplicationController"}:                corev1.SchemeGroupVersion.WithResource("replicationcontrollers"),
	}

	errGone = errors.New("it no longer exists")
)

// sizeOf returns how many pods a built-in workload wants, and their labels. obj may be nil.
func sizeOf(obj client.Object) (int32, map[string]string) {
	switch w := obj.(type) {
	case *appsv1.Deployment:
		return ptr.Deref(w.Spec.Replicas, 1), w.Spec.Template.Labels
	case *appsv1.ReplicaSet:
		return ptr.Deref(w.Spec.Replicas, 1), w.Spec.Template.Labels
	case *appsv1.StatefulSet:
		return ptr.Deref(w.Spec.Replicas, 1), w.Spec.Template.Labels
	case *corev1.ReplicationController:
		return ptr.Deref(w.Spec.Replicas, 1), ptr.Deref(w.Spec.Template, corev1.PodTemplateSpec{}).Labels
	default:
		return 0, nil
	}
}

// watchWorkloads queues a budget when a workload of its pods is resized, even if no pod follows.
func (c *controller) watchWorkloads(ctx context.Context) error {
	var errs []error
	for _, r := range builtIn {
		errs = append(errs, c.env.Client.Watch(ctx, r, client.Query{}, func(old, cur client.Object) {
			before, _ := sizeOf(old)
			if after, podLabels := sizeOf(cur); cur != nil && after != before {
				c.queueBudgetsOf(&metav1.ObjectMeta{Namespace: cur.GetNamespace(), Labels: podLabels})
			}
		}))
	}
	return errors.Join(errs...)
}

// workloadOf looks through a ReplicaSet to its Deployment, whose size holds still in a rollout.
func (c *controller) workloadOf(ctx context.Context, namespace string, ref *metav1.OwnerReference) (workload, error) {
	kind, key := kindOf(ref), client.Key{Namespace: namespace, Name: ref.Name}
	r, watched := builtIn[kind]
	if !watched {
		target, err := scale.Fetch(ctx, c.env.Client, kind, key)
		if err != nil {
			return workload{}, err
		}
		if target.UID != ref.UID {
			return workload{}, errGone
		}
		return workload{ref.UID, target.Spec.Replicas}, nil
	}
	obj, ok := c.env.Client.Get(r, key)
	if !ok || obj.GetUID() != ref.UID {
		return workload{}, errGone
	}
	if above := metav1.GetControllerOfNoCopy(obj); kind == replicaSetKind && above != nil && kindOf(above) == deploymentKind {
		return c.workloadOf(ctx, namespace, above)
	}
	replicas, _ := sizeOf(obj)
	return workload{ref.UID, replicas}, nil
}

func kindOf(ref *metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
}

func controllerUID(obj metav1.Object) types.UID {
	if ref := metav1.GetControllerOfNoCopy(obj); ref != nil {
		return ref.UID
	}
	return ""
}
