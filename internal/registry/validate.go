package registry

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// standardFinalizers are those that need no domain.
var standardFinalizers = []string{string(corev1.FinalizerKubernetes), metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents}

// checkedTwice are the fields that both of the library's checks of metadata cover.
var checkedTwice = []string{"labels", "annotations", "ownerReferences", "managedFields"}

// validate refuses an object with wrong fields, and collects the warnings of a valid one.
func (e *Endpoint) validate(req *Request, obj, old Object) error {
	check, warn := e.Kind.Validate, e.Kind.Warn
	if e.part != nil {
		check, warn = e.part.Validate, e.part.Warn
	}
	if err := invalid(e.Kind.GroupVersionKind(), obj.GetName(), append(e.validateMetadata(req, obj, old), check(obj, old)...)); err != nil {
		return err
	}
	req.Warnings = append(req.Warnings, warn(obj, old)...)
	return nil
}

func (e *Endpoint) validateMetadata(req *Request, obj, old Object) field.ErrorList {
	path := field.NewPath("metadata")
	validName := func(name string, prefix bool) []string {
		// A stored name stays valid for ever, whatever the kind's rules become.
		if old != nil && (!prefix || name == old.GetGenerateName()) {
			return nil
		}
		if wrong := e.Kind.ValidName(name, prefix); len(wrong) > 0 || prefix {
			return wrong
		}
		return content.IsPathSegmentName(name)
	}
	wrong := apivalidation.ValidateObjectMetaAccessor(obj, e.Kind.Namespaced, validName, path)
	for _, err := range wrong {
		unindexOwner(err)
	}
	if old != nil {
		for _, err := range apivalidation.ValidateObjectMetaAccessorUpdate(obj, old, path) {
			if !slices.Contains(checkedTwice, topField(err.Field)) {
				wrong = append(wrong, err)
			}
		}
	}
	for i, finalizer := range obj.GetFinalizers() {
		if strings.Contains(finalizer, "/") || slices.Contains(standardFinalizers, finalizer) ||
			old != nil && slices.Contains(old.GetFinalizers(), finalizer) {
			continue
		}
		const remedy = "needs a domain, as in example.com/cleanup"
		if e.Kind.AnyFinalizer {
			req.Warnings = append(req.Warnings, fmt.Sprintf("metadata.finalizers: %q %s", finalizer, remedy))
		} else {
			wrong = append(wrong, field.Invalid(path.Child("finalizers").Index(i), finalizer, remedy))
		}
	}
	return wrong
}

// unindexOwner reports a fault in an owner reference at the path where upstream does: without its index.
func unindexOwner(err *field.Error) {
	const owners = "metadata.ownerReferences"
	index, rest, found := strings.Cut(strings.TrimPrefix(err.Field, owners), "]")
	if !found || !strings.HasPrefix(err.Field, owners+"[") {
		return
	}
	err.Field, err.Detail = owners+rest, strings.TrimSpace(err.Detail+" (in item "+index[1:]+")")
	if err.Type == field.ErrorTypeRequired {
		err.Type, err.BadValue = field.ErrorTypeInvalid, ""
	}
}

// topField returns the name that follows "metadata." in a path.
func topField(path string) string {
	name := strings.TrimPrefix(path, "metadata.")
	if end := strings.IndexAny(name, ".["); end >= 0 {
		return name[:end]
	}
	return name
}
