// Package store owns the cluster's state: etcd, and the one cache of it with its indexes and
// history. Every object is decoded once and encoded once; readers share both.
package store

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// Object is any API object that has metadata.
type Object interface {
	metav1.Object
	runtime.Object
}

// Key names an object within its resource. Namespace is empty for a cluster-wide one.
type Key = types.NamespacedName

// KeyOf returns the key of obj.
func KeyOf(obj metav1.Object) Key {
	return Key{Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

// Query selects the objects of one resource that meet all its terms. The zero Query selects all.
// Each term is served from an index, so a list costs what its narrowest term selects.
type Query struct {
	Namespace string
	Labels    labels.Selector
	Fields    fields.Selector
	// Owner selects objects with an owner reference to this UID.
	Owner types.UID
}
