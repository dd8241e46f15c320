package core

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/check"
)

// Node is a machine that runs pods.
func Node() *kinds.Kind {
	return kinds.Define(kinds.Names{
		GroupVersion: corev1.SchemeGroupVersion, Kind: "Node", Plural: "nodes", ShortNames: []string{"no"},
	}, kinds.Rules[*corev1.Node]{
		Traits:   kinds.Traits{StatusOnCreate: true},
		Default:  defaultNode,
		Prepare:  prepareNode,
		Validate: check.Rule(validateNode),
		Warn:     nodeWarnings,
		Status:   &kinds.Part[*corev1.Node]{Prepare: prepareNode, Validate: check.Rule(validateNodeReport)},
		Fields: map[string]func(*corev1.Node) string{
			"spec.unschedulable": func(n *corev1.Node) string { return strconv.FormatBool(n.Spec.Unschedulable) },
		},
		Columns: nodeColumns(),
	})
}

func defaultNode(n *corev1.Node) {
	// Old clients know only podCIDR, so it wins where the two disagree.
	spec := &n.Spec
	if spec.PodCIDR != "" && (len(spec.PodCIDRs) == 0 || spec.PodCIDRs[0] != spec.PodCIDR) {
		spec.PodCIDRs = []string{spec.PodCIDR}
	}
	if len(spec.PodCIDRs) > 0 {
		spec.PodCIDR = spec.PodCIDRs[0]
	}
	if len(n.Status.Allocatable) == 0 {
		n.Status.Allocatable = n.Status.Capacity.DeepCopy()
	}
	check.RoundResources(n.Status.Capacity, n.Status.Allocatable)
}

// prepareNode drops the fields of removed and alpha features.
func prepareNode(n, _ *corev1.Node) {
	n.Spec.ConfigSource = nil
	n.Spec.PodPreemptionPolicy = nil
	n.Status.Config = nil
}

func validateNode(root check.Field, n, old *corev1.Node) {
	validateNodeReport(root, n, old)
	validateNodeTaints(root.Child("metadata", "taints"), n.Spec.Taints)
	if swap := n.Status.NodeInfo.Swap; swap != nil {
		check.Optional(root.Child("metadata", "nodeSwapStatus", "capacity"), swap.Capacity, check.Positive)
	}
	spec := root.Child("spec")
	validateNodeRanges(spec.Child("podCIDRs"), n.Spec.PodCIDRs)
	if old == nil {
		return
	}
	if len(old.Spec.PodCIDRs) > 0 && !slices.Equal(n.Spec.PodCIDRs, old.Spec.PodCIDRs) {
		spec.Child("podCIDRs").Forbidden("cannot change from %v once set", old.Spec.PodCIDRs)
	}
	if old.Spec.ProviderID != "" && n.Spec.ProviderID != old.Spec.ProviderID {
		spec.Child("providerID").Forbidden("cannot change from %q once set", old.Spec.ProviderID)
	}
	if n.Spec.DoNotUseExternalID != old.Spec.DoNotUseExternalID {
		spec.Child("externalID").Forbidden("cannot change")
	}
}

// validateNodeReport checks what a write to the status can change.
func validateNodeReport(root check.Field, n, old *corev1.Node) {
	validateNodeAnnotations(root.Child("metadata", "annotations"), n.Annotations)
	status := root.Child("status")
	for name, amount := range n.Status.Capacity {
		check.ResourceQuantity(status.Child("capacity", string(name)), name, amount)
	}
	for name, amount := range n.Status.Allocatable {
		check.ResourceQuantity(status.Child("allocatable", string(name)), name, amount)
	}
	validateNodeFeatures(status.Child("declaredFeatures"), n.Status.DeclaredFeatures)
	if old != nil {
		seen := check.Seen[corev1.NodeAddress]{}
		for at, address := range check.Items(status.Child("addresses"), n.Status.Addresses) {
			seen.Unique(at, address)
		}
	}
}

func validateNodeRanges(at check.Field, cidrs []string) {
	for at, cidr := range check.Items(at, cidrs) {
		check.CIDR(at, cidr)
	}
	if len(cidrs) < 2 {
		return
	}
	dualStack, err := netutils.IsDualStackCIDRStrings(cidrs)
	if err != nil {
		at.Add(field.InternalError(at.Path(), err))
	}
	if !dualStack || len(cidrs) > 2 {
		at.Invalid(cidrs, "holds at most one IPv4 and one IPv6 range")
	}
}

func validateNodeTaints(at check.Field, taints []corev1.Taint) {
	seen := check.Seen[string]{}
	for at, taint := range check.Items(at, taints) {
		check.QualifiedName(at.Child("key"), taint.Key)
		check.LabelValue(at.Child("value"), taint.Value)
		check.RequiredAs(at.Child("effect"), taint.Effect, check.TaintEffect)
		seen.Unique(at, taint.Key+":"+string(taint.Effect))
	}
}

// validateNodeAnnotations checks the two annotations that hold JSON for the scheduler.
func validateNodeAnnotations(at check.Field, annotations map[string]string) {
	if text := annotations[corev1.TaintsAnnotationKey]; text != "" {
		var taints []corev1.Taint
		if err := json.Unmarshal([]byte(text), &taints); err != nil {
			at.Invalid(corev1.TaintsAnnotationKey, "is not a JSON list of taints: %v", err)
		} else {
			validateNodeTaints(at.Child(corev1.TaintsAnnotationKey), taints)
		}
	}
	if text := annotations[corev1.PreferAvoidPodsAnnotationKey]; text != "" {
		var avoid corev1.AvoidPods
		if err := json.Unmarshal([]byte(text), &avoid); err != nil {
			at.Child("AvoidPods").Invalid(corev1.PreferAvoidPodsAnnotationKey, "is not valid JSON: %v", err)
			return
		}
		for at, entry := range check.Items(at.Child(corev1.PreferAvoidPodsAnnotationKey), avoid.PreferAvoidPods) {
			owner := entry.PodSignature.PodController
			if check.Required(at.Child("PodSignature"), owner) && !ptr.Deref(owner.Controller, false) {
				at.Child("PodSignature", "PodController", "Controller").Invalid(false, "pods are avoided by their controller")
			}
		}
	}
}

var nodeFeatureName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[A-Z][a-zA-Z0-9]*(/[a-zA-Z][a-zA-Z0-9]*)*$`)
})

func validateNodeFeatures(list check.Field, features []string) {
	for i, name := range features {
		at := list.Index(i)
		if len(name) > validation.DNS1123SubdomainMaxLength || !nodeFeatureName().MatchString(name) {
			at.Invalid(name, "must look like MyFeature or MyFeature/part, in at most 253 characters")
		}
		if i > 0 && name == features[i-1] {
			at.Duplicate(name)
		} else if i > 0 && name < features[i-1] {
			at.Invalid(name, "the list is sorted, so this belongs before %q", features[i-1])
		}
	}
}

func nodeWarnings(n, _ *corev1.Node) (warnings []string) {
	if n.Spec.DoNotUseExternalID != "" {
		warnings = append(warnings, "spec.externalID is deprecated, and nothing reads it")
	}
	for i, cidr := range n.Spec.PodCIDRs {
		warnings = append(warnings, check.CIDRWarnings(field.NewPath("spec", "podCIDRs").Index(i), cidr)...)
	}
	return warnings
}
