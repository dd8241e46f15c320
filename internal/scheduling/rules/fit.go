package rules

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/scheduling/model"
)

// Fit keeps a node from being asked for more than it has.
type Fit struct {
	// Ignored and IgnoredGroups name extended resources, and their domains, that someone else counts.
	Ignored, IgnoredGroups []string
}

type need struct {
	name   corev1.ResourceName
	amount int64
	cause  string
}

// Filter is a [Filter].
func (f *Fit) Filter(_ *model.Cluster, p *model.Pod) *Check {
	var needs []need
	var key []byte
	for name, amount := range p.Requests.All() {
		if !f.ignores(name) {
			needs = append(needs, need{name, amount, "Insufficient " + string(name)})
			key = append(strconv.AppendInt(append(append(key, name...), '='), amount, 10), ',')
		}
	}
	return &Check{Shape: model.Shape{Scope: model.NodeAndPods, Rule: f, Key: string(key)}, Test: func(n *model.Node, why *Reasons) bool {
		fits := true
		if pods := int64(len(n.Pods)); pods >= n.MaxPods {
			if why == nil {
				return false
			}
			fits = why.Add(Reason{Cause: "Too many pods", Gap: pods - n.MaxPods + 1, Subject: corev1.ResourcePods,
				Detail: Says("has %d of its %d pods", pods, n.MaxPods)})
		}
		for i := range needs {
			need := &needs[i]
			if total, used := n.Allocatable.Get(need.name), n.Requested.Get(need.name); need.amount > total-used {
				if why == nil {
					return false
				}
				fits = why.Add(need.unmet(total, max(total-used, 0)))
			}
		}
		return fits
	}}
}

func (n *need) unmet(total, free int64) Reason {
	return Reason{Cause: n.cause, Gap: n.amount - free, Firm: n.amount > total, Subject: n.name, Detail: func() string {
		needs := "needs " + Amount(n.name, n.amount) + " " + ResourceName(n.name)
		if total == 0 {
			return needs + ", the node has none"
		}
		return fmt.Sprintf("%s, %s free of %s", needs, Amount(n.name, free), Amount(n.name, total))
	}}
}

func (f *Fit) ignores(name corev1.ResourceName) bool {
	group, _, _ := strings.Cut(string(name), "/")
	return Extended(name) && (slices.Contains(f.Ignored, string(name)) || slices.Contains(f.IgnoredGroups, group))
}

// Extended reports whether a resource is not one of Kubernetes' own.
func Extended(name corev1.ResourceName) bool {
	return strings.Contains(string(name), "/") && !strings.Contains(string(name), corev1.ResourceDefaultNamespacePrefix)
}

// ResourceName words a resource.
func ResourceName(name corev1.ResourceName) string {
	if name == corev1.ResourceCPU {
		return "CPU"
	}
	return string(name)
}

// InBytes reports whether a resource is counted in bytes.
func InBytes(name corev1.ResourceName) bool {
	return name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage || name == corev1.ResourceStorage ||
		strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}

// Amount words an amount of a resource. Bytes are rounded down to two decimals.
func Amount(name corev1.ResourceName, amount int64) string {
	decimal := func(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }
	switch {
	case amount > model.MaxAmount:
		return "over " + Amount(name, model.MaxAmount)
	case name == corev1.ResourceCPU:
		return decimal(float64(amount) / 1000)
	case InBytes(name):
		for i, unit := range []string{"Pi", "Ti", "Gi", "Mi", "Ki"} {
			if size := int64(1) << (50 - 10*i); amount >= size {
				return decimal(float64(amount*100/size)/100) + unit
			}
		}
	}
	return strconv.FormatInt(amount, 10)
}
