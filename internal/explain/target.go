package explain

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/kinds"
)

// explicable are the kinds that can be asked about.
var explicable = []client.Resource{
	podsResource, daemonsResource, batchv1.SchemeGroupVersion.WithResource("jobs"), corev1.SchemeGroupVersion.WithResource("replicationcontrollers"),
	appsv1.SchemeGroupVersion.WithResource("deployments"), appsv1.SchemeGroupVersion.WithResource("replicasets"), appsv1.SchemeGroupVersion.WithResource("statefulsets"),
}

// find returns the pod that a target names. Of a workload's pods, that is one without a node if there is any.
func (s *Snapshot) find(ctx context.Context, target string) (*corev1.Pod, error) {
	word, name, qualified := strings.Cut(target, "/")
	if !qualified {
		word, name = "pod", target
	}
	word, _, _ = strings.Cut(strings.ToLower(word), ".")
	i := slices.IndexFunc(builtIn(), func(k *kinds.Kind) bool {
		return slices.Contains(explicable, k.Resource()) && (word == k.Plural || word == k.Singular() || slices.Contains(k.ShortNames, word))
	})
	if i < 0 || name == "" {
		return nil, fmt.Errorf("cannot explain %q: name a pod, a Deployment, a ReplicaSet, a StatefulSet, a DaemonSet or a Job, as in pod/web", target)
	}
	obj, err := s.remote.Fetch(ctx, builtIn()[i].Resource(), client.Key{Namespace: s.namespace, Name: name})
	if err != nil {
		return nil, fmt.Errorf("in the namespace %s: %w", s.namespace, err)
	}
	if pod, ok := obj.(*corev1.Pod); ok {
		return pod, nil
	}
	pods := s.podsOf(workloadOf(obj))
	if len(pods) == 0 {
		return nil, fmt.Errorf("%s has no pods; `kubectl describe` shows why none was made", target)
	}
	return pods[max(0, slices.IndexFunc(pods, func(p *corev1.Pod) bool { return p.Spec.NodeName == "" && p.DeletionTimestamp == nil }))], nil
}
