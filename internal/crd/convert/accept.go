package convert

import (
	"k8s.io/apimachinery/pkg/api/equality"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-run/proa/internal/crd/custom"
)

// accept checks what a webhook made of an object, and gives it back all its metadata but the labels and annotations.
func (w *Webhook) accept(sent, got *custom.Object, to string) *fault {
	switch {
	case got == nil:
		return bad("malformed", "it returned null for %q", sent.Name)
	case got.APIVersion != to:
		return bad("version", "it returned %q as %q, not as %s", sent.Name, got.APIVersion, to)
	case got.Kind != sent.Kind || got.Name != sent.Name || got.Namespace != sent.Namespace || got.UID != sent.UID:
		return bad("identity", "it changed the kind, name, namespace or UID of %q", sent.Name)
	}
	// What was wrong when it was sent is for validation to report.
	check := func(o *custom.Object) field.ErrorList {
		at := field.NewPath("metadata")
		return append(metavalidation.ValidateLabels(o.Labels, at.Child("labels")), apivalidation.ValidateAnnotations(o.Annotations, at.Child("annotations"))...)
	}
	if wrong := check(got); len(wrong) > 0 && len(check(sent)) == 0 {
		return bad("metadata", "it made %q invalid: %w", sent.Name, wrong.ToAggregate())
	}
	kept := *sent.DeepCopy()
	if kept.Labels, kept.Annotations = got.Labels, got.Annotations; w.Strict && !equality.Semantic.DeepEqual(kept, got.ObjectMeta) {
		return bad("metadata", "it changed metadata of %q other than labels and annotations", sent.Name)
	}
	got.ObjectMeta = kept
	return nil
}
