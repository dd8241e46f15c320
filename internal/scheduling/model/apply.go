package model

import (
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Sources returns the resources that the model is made from. The first two, nodes and pods, are
// those without which it is of no use.
func Sources() []schema.GroupVersionResource {
	core, apps, storage := corev1.SchemeGroupVersion.WithResource, appsv1.SchemeGroupVersion.WithResource, storagev1.SchemeGroupVersion.WithResource
	return []schema.GroupVersionResource{
		core("nodes"), core("pods"), core("namespaces"),
		core("services"), core("replicationcontrollers"), apps("replicasets"), apps("statefulsets"),
		policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets"),
		core("persistentvolumeclaims"), core("persistentvolumes"), storage("storageclasses"),
		storage("csinodes"), storage("csidrivers"), storage("csistoragecapacities"), storage("volumeattachments"),
	}
}

// Set takes in an object of one of the Sources, new or changed. It ignores pods without a node.
func (c *Cluster) Set(obj metav1.Object) { c.apply(obj, true) }

// Delete takes in that an object is gone.
func (c *Cluster) Delete(obj metav1.Object) { c.apply(obj, false) }

func (c *Cluster) apply(obj metav1.Object, exists bool) {
	key := Key{Namespace: obj.GetNamespace(), Name: obj.GetName()}
	switch obj := obj.(type) {
	case *corev1.Node:
		if !exists {
			obj = nil
		}
		c.setNode(key.Name, obj)
	case *corev1.Pod:
		if !exists {
			c.Remove(key)
		} else if obj.Spec.NodeName != "" {
			c.setPod(obj)
		}
	case *corev1.Namespace:
		if !exists {
			delete(c.namespaces, key.Name)
		} else if !maps.Equal(c.namespaces[key.Name], obj.Labels) {
			c.namespaces[key.Name] = obj.Labels
			c.announce(Change{Kind: NamespaceChanged})
		} else {
			return
		}
		c.census.forgetNamespaceLabels()
	case *corev1.Service:
		c.owners.setService(key, obj.Spec.Selector, exists)
	case *corev1.ReplicationController:
		keep(c.owners.selectors, owner{"v1", "ReplicationController", key}, &metav1.LabelSelector{MatchLabels: obj.Spec.Selector}, exists)
	case *appsv1.ReplicaSet:
		keep(c.owners.selectors, owner{"apps/v1", "ReplicaSet", key}, obj.Spec.Selector, exists)
	case *appsv1.StatefulSet:
		keep(c.owners.selectors, owner{"apps/v1", "StatefulSet", key}, obj.Spec.Selector, exists)
	case *policyv1.PodDisruptionBudget:
		c.budgets.set(obj, exists)
	default:
		if change, known := c.Storage.apply(key, obj, exists); known {
			c.announce(change)
		}
	}
}

// keep stores a value, or deletes it.
func keep[K comparable, V any](m map[K]V, key K, value V, exists bool) {
	if exists {
		m[key] = value
	} else {
		delete(m, key)
	}
}
