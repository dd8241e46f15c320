package namespace

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/client"
)

var podsResource = corev1.SchemeGroupVersion.WithResource("pods")

// contents is what a namespace holds. It has no entry for a resource without objects.
type contents map[client.Resource][]client.Object

// next returns what to delete now. Pods go before all else, so that none outlives the network
// policies that confine it or the Secrets that it needs to stop.
func (c contents) next() contents {
	doomed := contents{}
	for r, objects := range c {
		if len(c[podsResource]) > 0 && r != podsResource {
			continue
		}
		for _, obj := range objects {
			if obj.GetDeletionTimestamp() == nil {
				doomed[r] = append(doomed[r], obj)
			}
		}
	}
	return doomed
}

// conditions says what holds a namespace: what is left in it, and the deletions that failed.
// It keeps the conditions of old that others wrote.
func conditions(old []corev1.NamespaceCondition, left contents, failed map[client.Resource]error, now time.Time) []corev1.NamespaceCondition {
	var failures []string
	for r, err := range failed {
		failures = append(failures, fmt.Sprintf("%s: %v", r.GroupResource(), err))
	}
	slices.Sort(failures)
	objects, finalizers := map[string]int{}, map[string]int{}
	for r, list := range left {
		objects[r.GroupResource().String()] = len(list)
		for _, obj := range list {
			for _, finalizer := range obj.GetFinalizers() {
				finalizers[finalizer]++
			}
		}
	}

	updated := slices.Clone(old)
	for _, c := range []corev1.NamespaceCondition{
		fine(corev1.NamespaceDeletionDiscoveryFailure, "ResourcesDiscovered", "Every resource is known"),
		fine(corev1.NamespaceDeletionGVParsingFailure, "ParsedGroupVersions", "Every API version is understood"),
		unless(failures, "ContentDeletionFailed", "Could not delete ",
			fine(corev1.NamespaceDeletionContentFailure, "ContentDeleted", "No deletion has failed")),
		unless(counted(objects), "SomeResourcesRemain", "Objects remain: ",
			fine(corev1.NamespaceContentRemaining, "ContentRemoved", "No object remains")),
		unless(counted(finalizers), "SomeFinalizersRemain", "Finalizers hold objects: ",
			fine(corev1.NamespaceFinalizersRemaining, "ContentHasNoFinalizers", "No finalizer holds an object")),
	} {
		c.LastTransitionTime = metav1.NewTime(now)
		i := slices.IndexFunc(updated, func(other corev1.NamespaceCondition) bool { return other.Type == c.Type })
		if i < 0 {
			updated = append(updated, c)
			continue
		}
		if updated[i].Status == c.Status {
			c.LastTransitionTime = updated[i].LastTransitionTime
		}
		updated[i] = c
	}
	return updated
}

func fine(kind corev1.NamespaceConditionType, reason, message string) corev1.NamespaceCondition {
	return corev1.NamespaceCondition{Type: kind, Status: corev1.ConditionFalse, Reason: reason, Message: message}
}

// unless returns c, or its opposite if there are troubles to list.
func unless(troubles []string, reason, intro string, c corev1.NamespaceCondition) corev1.NamespaceCondition {
	if len(troubles) > 0 {
		c.Status, c.Reason, c.Message = corev1.ConditionTrue, reason, intro+strings.Join(troubles, ", ")
	}
	return c
}

func counted(counts map[string]int) []string {
	var items []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		items = append(items, fmt.Sprintf("%s (%d)", name, counts[name]))
	}
	return items
}
