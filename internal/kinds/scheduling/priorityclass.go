// Package scheduling holds the kinds of the scheduling.k8s.io group.
package scheduling

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
)

const highestUserPriority = 1_000_000_000

// SystemClasses returns the classes that every cluster has. They rank above any that users define.
func SystemClasses() []*schedulingv1.PriorityClass {
	return []*schedulingv1.PriorityClass{
		{ObjectMeta: metav1.ObjectMeta{Name: "system-cluster-critical"}, Value: 2 * highestUserPriority,
			Description: "For pods that the cluster needs, on whichever node."},
		{ObjectMeta: metav1.ObjectMeta{Name: "system-node-critical"}, Value: 2*highestUserPriority + 1000,
			Description: "For pods that their node needs."},
	}
}

// PriorityClass names a priority for pods.
func PriorityClass() *kinds.Kind {
	type class = *schedulingv1.PriorityClass
	return kinds.Define(kinds.Names{
		GroupVersion: schedulingv1.SchemeGroupVersion, Kind: "PriorityClass", Plural: "priorityclasses", ShortNames: []string{"pc"},
	}, kinds.Rules[class]{
		Default:    func(c class) { check.Default(&c.PreemptionPolicy, corev1.PreemptLowerPriority) },
		Generation: check.NeverChanges[class],
		Validate:   check.Rule(validate),
		Permanent: func(c class) string {
			if systemClass(c.Name) == nil {
				return ""
			}
			return "the class is built in"
		},
		Columns: append(cell.Named(
			kinds.Count("Value", "The priority of the class's pods.", func(c class) int32 { return c.Value }),
			kinds.Column[class]{Name: "Global-Default", Type: "boolean", Description: "Whether pods that name no class get this one.",
				Cell: func(c class, _ time.Time) any { return c.GlobalDefault }}),
			kinds.Text("PreemptionPolicy", "Whether its pods displace others.", func(c class) string { return cell.Or(c.PreemptionPolicy, "") }),
		),
	})
}

func validate(root check.Field, c, old *schedulingv1.PriorityClass) {
	if old != nil {
		check.Absent(root.Child("value"), c.Value != old.Value, "field is immutable")
		check.Immutable(root.Child("preemptionPolicy"), c.PreemptionPolicy, old.PreemptionPolicy)
		return
	}
	if strings.HasPrefix(c.Name, "system-") {
		system := systemClass(c.Name)
		check.Absent(root.Child("metadata", "name"), system == nil || c.Value != system.Value || c.GlobalDefault,
			`names that start with "system-" are kept for the built-in classes`)
	} else if c.Value > highestUserPriority {
		root.Child("value").Forbidden("priorities above %d are kept for the built-in classes", highestUserPriority)
	}
	check.RequiredEnum(root.Child("preemptionPolicy"), *c.PreemptionPolicy, corev1.PreemptLowerPriority, corev1.PreemptNever)
}

func systemClass(name string) *schedulingv1.PriorityClass {
	for _, c := range SystemClasses() {
		if c.Name == name {
			return c
		}
	}
	return nil
}
