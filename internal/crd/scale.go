package crd

import (
	"math"

	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds"
)

func scaleOf(paths *v1.CustomResourceSubresourceScale) *kinds.Scale[object] {
	if paths == nil {
		return nil
	}
	return &kinds.Scale[object]{
		Get: func(o object) (int32, int32, string) {
			wanted, _ := valueAt(o, paths.SpecReplicasPath).(int64)
			observed, _ := valueAt(o, paths.StatusReplicasPath).(int64)
			selector, _ := valueAt(o, ptr.Deref(paths.LabelSelectorPath, "")).(string)
			return int32(wanted), int32(observed), selector
		},
		Set: func(o object, wanted int32) {
			fields := o.Fields()
			// This fails only where the schema has no object on the way, and so could hold no replicas.
			_ = unstructured.SetNestedField(fields, int64(wanted), split(paths.SpecReplicasPath)...)
			o.SetFields(fields)
		},
	}
}

func validateScale(o object, paths *v1.CustomResourceSubresourceScale) (wrong field.ErrorList) {
	if paths == nil {
		return nil
	}
	for _, path := range []string{paths.SpecReplicasPath, paths.StatusReplicasPath} {
		value := valueAt(o, path)
		if n, isInteger := value.(int64); value != nil && (!isInteger || n < 0 || n > math.MaxInt32) {
			wrong = append(wrong, field.Invalid(field.NewPath(path), value, "must be a number of replicas, from 0 to 2147483647"))
		}
	}
	if path := paths.LabelSelectorPath; path != nil {
		if _, isText := valueAt(o, *path).(string); !isText && valueAt(o, *path) != nil {
			wrong = append(wrong, field.Invalid(field.NewPath(*path), valueAt(o, *path), "must be a selector as text"))
		}
	}
	return wrong
}
