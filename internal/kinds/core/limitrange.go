package core

import (
	"maps"
	"math"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/check"
)

// LimitRange sets defaults and bounds for the resources of each pod, container and claim in a
// namespace.
func LimitRange() *kinds.Kind {
	return kinds.Define(kinds.Names{
		GroupVersion: corev1.SchemeGroupVersion, Kind: "LimitRange", Plural: "limitranges", ShortNames: []string{"limits"}, Namespaced: true,
	}, kinds.Rules[*corev1.LimitRange]{
		Traits:  kinds.Traits{CreateOnUpdate: true},
		Default: defaultLimitRange,
		Prepare: func(r, _ *corev1.LimitRange) {
			if r.Name == "" {
				r.Name = string(uuid.NewUUID())
			}
		},
		Validate: check.Rule(validateLimitRange),
	})
}

func defaultLimitRange(r *corev1.LimitRange) {
	for i := range r.Spec.Limits {
		item := &r.Spec.Limits[i]
		if item.Type == corev1.LimitTypeContainer {
			fillLimits(&item.Default, item.Max)
			fillLimits(&item.DefaultRequest, item.Default)
			fillLimits(&item.DefaultRequest, item.Min)
		}
		check.RoundResources(item.Max, item.Min, item.Default, item.DefaultRequest, item.MaxLimitRequestRatio)
	}
}

// fillLimits copies the amounts that list lacks.
func fillLimits(list *corev1.ResourceList, from corev1.ResourceList) {
	if len(from) > 0 {
		filled := from.DeepCopy()
		maps.Copy(filled, *list)
		*list = filled
	}
}

func validateLimitRange(root check.Field, r, _ *corev1.LimitRange) {
	seen := check.Seen[corev1.LimitType]{}
	for at, item := range check.Items(root.Child("spec", "limits"), r.Spec.Limits) {
		seen.Unique(at.Child("type"), item.Type)
		validName := check.ResourceName
		switch item.Type {
		case corev1.LimitTypeContainer:
			validName = check.ContainerResourceName
		case corev1.LimitTypePod:
			validName = check.ContainerResourceName
			check.Absent(at.Child("default"), len(item.Default) > 0, "only containers get defaults")
			check.Absent(at.Child("defaultRequest"), len(item.DefaultRequest) > 0, "only containers get defaults")
			item.Default, item.DefaultRequest = nil, nil
		case corev1.LimitTypePersistentVolumeClaim:
			_, hasMin := item.Min[corev1.ResourceStorage]
			if _, hasMax := item.Max[corev1.ResourceStorage]; !hasMin && !hasMax {
				at.Child("limits").Required("a limit on claims needs min.storage or max.storage")
			}
		default:
			if check.QualifiedName(at.Child("type"), item.Type) && !strings.Contains(string(item.Type), "/") {
				at.Child("type").Invalid(item.Type, "must be Pod, Container, PersistentVolumeClaim or DOMAIN/NAME")
			}
		}
		validateLimitAmounts(at, item, validName)
	}
}

// limitList is one of the lists of a LimitRangeItem, with its field's name.
type limitList struct {
	field   string
	amounts corev1.ResourceList
}

func validateLimitAmounts(at check.Field, item corev1.LimitRangeItem, validName func(check.Field, corev1.ResourceName) bool) {
	least, most := limitList{"min", item.Min}, limitList{"max", item.Max}
	limit, request := limitList{"default", item.Default}, limitList{"defaultRequest", item.DefaultRequest}
	ratio := limitList{"maxLimitRequestRatio", item.MaxLimitRequestRatio}
	for _, list := range []limitList{least, most, limit, request, ratio} {
		for name := range list.amounts {
			validName(at.Child(list.field).Key(string(name)), name)
		}
	}
	for _, order := range []struct{ low, high, blamed limitList }{
		{least, most, least},
		{least, request, request}, {request, most, request}, {request, limit, request},
		{least, limit, limit}, {limit, most, limit},
	} {
		for name, low := range order.low.amounts {
			if high, ok := order.high.amounts[name]; ok && low.Cmp(high) > 0 {
				at.Child(order.blamed.field).Key(string(name)).Invalid(order.blamed.amounts[name],
					"%s (%s) cannot exceed %s (%s)", order.low.field, &low, order.high.field, &high)
			}
		}
	}
	for name, low := range request.amounts {
		if high, ok := limit.amounts[name]; ok && !check.CanOvercommit(name) && low.Cmp(high) != 0 {
			at.Child(request.field).Key(string(name)).Invalid(low, "%s cannot be overcommitted, so this must equal default (%s)", name, &high)
		}
	}
	for name := range ratio.amounts {
		validateLimitRatio(at.Child(ratio.field).Key(string(name)), item, name)
	}
}

func validateLimitRatio(at check.Field, item corev1.LimitRangeItem, name corev1.ResourceName) {
	ratio := item.MaxLimitRequestRatio[name]
	if ratio.CmpInt64(1) < 0 {
		at.Invalid(ratio, "a limit is never below its request, so the ratio is at least 1")
	}
	least, hasMin := item.Min[name]
	most, hasMax := item.Max[name]
	if !hasMin || !hasMax {
		return
	}
	// Whole thousandths compare exactly where they fit.
	scale := resource.Milli
	if max(ratio.Value(), least.Value(), most.Value()) >= resource.MaxMilliValue {
		scale = 0
	}
	widest := float64(most.ScaledValue(scale)) / float64(least.ScaledValue(scale))
	if float64(ratio.ScaledValue(scale))/math.Pow10(-int(scale)) > widest {
		at.Invalid(ratio, "min and max allow a ratio of only %g", widest)
	}
}
