package explain

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/storage/ephemeral"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/podcontrol"
	"github.com/proa-run/proa/internal/controller/statefulset"
	"github.com/proa-run/proa/internal/scheduling/model"
)

// workload is anything that comes to pods.
type workload struct {
	client.Object
	template *corev1.PodTemplateSpec
	// replicas is how many pods run at once. A DaemonSet has none.
	replicas int32
	selector *metav1.LabelSelector
}

// workloadOf returns nil for an object that makes no pods.
func workloadOf(obj client.Object) *workload {
	job := func(spec *batchv1.JobSpec, suspended bool) *workload {
		parallel := ptr.Deref(spec.Parallelism, 1)
		if suspended || ptr.Deref(spec.Suspend, false) {
			parallel = 0
		}
		return &workload{obj, &spec.Template, min(parallel, ptr.Deref(spec.Completions, parallel)), spec.Selector}
	}
	switch obj := obj.(type) {
	case *corev1.Pod:
		return &workload{obj, &corev1.PodTemplateSpec{ObjectMeta: obj.ObjectMeta, Spec: obj.Spec}, 1, nil}
	case *corev1.ReplicationController:
		return &workload{obj, obj.Spec.Template, ptr.Deref(obj.Spec.Replicas, 1), &metav1.LabelSelector{MatchLabels: obj.Spec.Selector}}
	case *appsv1.Deployment:
		return &workload{obj, &obj.Spec.Template, ptr.Deref(obj.Spec.Replicas, 1), obj.Spec.Selector}
	case *appsv1.ReplicaSet:
		return &workload{obj, &obj.Spec.Template, ptr.Deref(obj.Spec.Replicas, 1), obj.Spec.Selector}
	case *appsv1.StatefulSet:
		return &workload{obj, &obj.Spec.Template, ptr.Deref(obj.Spec.Replicas, 1), obj.Spec.Selector}
	case *appsv1.DaemonSet:
		return &workload{obj, &obj.Spec.Template, 0, obj.Spec.Selector}
	case *batchv1.Job:
		return job(&obj.Spec, false)
	case *batchv1.CronJob:
		return job(&obj.Spec.JobTemplate.Spec, ptr.Deref(obj.Spec.Suspend, false))
	}
	return nil
}

func workloadName(obj client.Object) string {
	return qualified(obj.GetNamespace(), obj.GetObjectKind().GroupVersionKind().Kind, obj.GetName())
}

func qualified(namespace, kind, name string) string {
	return namespace + "/" + strings.ToLower(kind) + "/" + name
}

// ownerName words what a pod belongs to. A ReplicaSet that is named for its hash stands for its Deployment.
func ownerName(pod *corev1.Pod) string {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return qualified(pod.Namespace, "Pod", pod.Name)
	}
	if name, ok := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); ok && owner.Kind == "ReplicaSet" {
		return qualified(pod.Namespace, "Deployment", name)
	}
	return qualified(pod.Namespace, owner.Kind, owner.Name)
}

// podsOf returns the cluster's pods that belong to a workload of this kind and name.
func (s *Snapshot) podsOf(w *workload) (pods []*corev1.Pod) {
	if s.byOwner == nil {
		s.byOwner = map[string][]*corev1.Pod{}
		for _, obj := range s.objects[podsResource] {
			pod := obj.(*corev1.Pod)
			names := map[string]bool{ownerName(pod): true, qualified(pod.Namespace, "Pod", pod.Name): true}
			if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
				names[qualified(pod.Namespace, owner.Kind, owner.Name)] = true
			}
			for name := range names {
				s.byOwner[name] = append(s.byOwner[name], pod)
			}
		}
	}
	return s.byOwner[workloadName(w)]
}

// expand returns the pods that a workload would have, and adds their claims to the copy.
func (s *Snapshot) expand(w *workload) (pods []arrival) {
	if ds, ok := w.Object.(*appsv1.DaemonSet); ok {
		for _, index := range s.cluster.Live() {
			pods = append(pods, s.daemonOn(ds, s.cluster.Nodes[index].Object)...)
		}
		return pods
	}
	owner, template := w.Object, w.template.DeepCopy()
	if _, ok := owner.(*appsv1.Deployment); ok {
		// Spreading goes by the ReplicaSet, and by the hash that tells its pods from older ones.
		hash := labels.Set{appsv1.DefaultDeploymentUniqueLabelKey: "new"}
		set := &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: w.GetNamespace(), Name: w.GetName() + "-new"}}
		set.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))
		set.Spec.Selector, template.Labels = w.selector, labels.Merge(template.Labels, hash)
		owner = set
		s.cluster.Set(set)
	}
	for i := range int(w.replicas) {
		var pod *corev1.Pod
		switch obj := w.Object.(type) {
		case *corev1.Pod:
			pod = obj.DeepCopy()
		case *appsv1.StatefulSet:
			var claims []*corev1.PersistentVolumeClaim
			pod, claims = statefulset.Replica(obj, i)
			for _, claim := range claims {
				s.addClaim(claim)
			}
		default:
			pod = podcontrol.New(owner, owner.GetObjectKind().GroupVersionKind(), template)
			pod.Name = fmt.Sprintf("%s-%s-%d", owner.GetName(), w.GetUID()[:5], i+1)
		}
		pods = append(pods, arrival{pod: pod, workload: workloadName(w), refused: s.admit(pod)})
		s.addEphemeralClaims(pod)
	}
	return pods
}

func (s *Snapshot) addEphemeralClaims(pod *corev1.Pod) {
	for i := range pod.Spec.Volumes {
		if v := &pod.Spec.Volumes[i]; v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil {
			claim := &corev1.PersistentVolumeClaim{Spec: *v.Ephemeral.VolumeClaimTemplate.Spec.DeepCopy(), ObjectMeta: metav1.ObjectMeta{
				Namespace: pod.Namespace, Name: ephemeral.VolumeClaimName(pod, v),
				OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod"))},
			}}
			s.cluster.Delete(claim)
			s.addClaim(claim)
		}
	}
}

// addClaim adds a claim that does not exist yet. Nothing here binds it ahead of its pod, so its
// class is taken to wait for the pod, which finds the same volumes.
func (s *Snapshot) addClaim(claim *corev1.PersistentVolumeClaim) {
	if s.cluster.Storage.Claims[model.Key{Namespace: claim.Namespace, Name: claim.Name}] != nil || s.admit(claim) != nil {
		return
	}
	name := storagehelpers.GetPersistentVolumeClaimClass(claim)
	class := s.cluster.Storage.Classes[name].DeepCopy()
	if class == nil {
		class = &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: storagehelpers.NotSupportedProvisioner}
	}
	class.VolumeBindingMode = new(storagev1.VolumeBindingWaitForFirstConsumer)
	s.cluster.Set(class)
	s.cluster.Set(claim)
}
