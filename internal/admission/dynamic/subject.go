package dynamic

import (
	"cmp"
	"context"
	"encoding/json"

	reviewv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apiserver/pkg/admission"

	"github.com/proa-run/proa/internal/auth"
	"github.com/proa-run/proa/internal/registry"
)

// subject is a write as it stands, in the form that a webhook or a policy wants.
type subject struct {
	*registry.Write
	form *registry.Endpoint
	// object and old are JSON, or nil.
	object, old []byte
}

func newSubject(ctx context.Context, w *registry.Write, form *registry.Endpoint) (*subject, error) {
	s := &subject{Write: w, form: form}
	obj, old, err := w.Bodies(ctx, form)
	if err == nil && obj != nil {
		s.object, err = json.Marshal(obj)
	}
	if err == nil && old != nil {
		s.old, err = json.Marshal(old)
	}
	return s, err
}

func (s *subject) name() string { return cmp.Or(s.Object, s.Old).GetName() }

func (s *subject) options() runtime.Object {
	var dryRun []string
	if s.DryRun {
		dryRun = []string{metav1.DryRunAll}
	}
	kind := func(name string) metav1.TypeMeta {
		return metav1.TypeMeta{APIVersion: metav1.SchemeGroupVersion.String(), Kind: name}
	}
	switch s.Operation {
	case registry.Create:
		return &metav1.CreateOptions{TypeMeta: kind("CreateOptions"), DryRun: dryRun, FieldManager: s.Manager, FieldValidation: s.FieldValidation}
	case registry.Update:
		return &metav1.UpdateOptions{TypeMeta: kind("UpdateOptions"), DryRun: dryRun, FieldManager: s.Manager, FieldValidation: s.FieldValidation}
	case registry.Delete:
		options := *s.DeleteOptions
		options.TypeMeta = kind("DeleteOptions")
		return &options
	}
	return nil
}

func (s *subject) request() *reviewv1.AdmissionRequest {
	own := s.Endpoint()
	return &reviewv1.AdmissionRequest{
		UID: uuid.NewUUID(), Name: s.name(), Namespace: s.namespace(), Operation: reviewv1.Operation(s.Operation), UserInfo: s.User, DryRun: &s.DryRun,
		Kind: metav1.GroupVersionKind(s.form.Body), Resource: metav1.GroupVersionResource(s.form.Kind.Resource()), SubResource: s.Subresource,
		RequestKind: new(metav1.GroupVersionKind(own.Body)), RequestResource: new(metav1.GroupVersionResource(own.Kind.Resource())), RequestSubResource: s.Subresource,
		Object: runtime.RawExtension{Raw: s.object}, OldObject: runtime.RawExtension{Raw: s.old}, Options: runtime.RawExtension{Object: s.options()},
	}
}

// namespace is, as upstream has it, a Namespace's own name.
func (s *subject) namespace() string {
	if s.Kind.Plural == "namespaces" && s.Kind.GroupVersion.Group == "" {
		return s.name()
	}
	return s.Namespace
}

// attributes returns the subject for CEL.
func (s *subject) attributes() (*admission.VersionedAttributes, error) {
	var objects [2]runtime.Object
	for i, text := range [][]byte{s.object, s.old} {
		if text != nil {
			content := &unstructured.Unstructured{}
			if err := content.UnmarshalJSON(text); err != nil {
				return nil, err
			}
			objects[i] = content
		}
	}
	return &admission.VersionedAttributes{
		VersionedKind: s.form.Body, VersionedObject: admission.NewLazyObject(objects[0]), VersionedOldObject: admission.NewLazyObject(objects[1]),
		Attributes: admission.NewAttributesRecord(objects[0], objects[1], s.Endpoint().Body, s.namespace(), s.name(), s.Kind.Resource(), s.Subresource,
			admission.Operation(s.Operation), s.options(), s.DryRun, auth.Info(s.User)),
	}, nil
}

// due reports whether a mutator's turn has come. The second time, that is if it asked for one, had
// the first, and the object has changed since.
func due(w *registry.Write, id string, reinvoked bool) bool {
	seen, ran := w.Memo[id].(int)
	return !w.Again || reinvoked && ran && seen != w.Replacements()
}

func markRun(w *registry.Write, id string) {
	if w.Memo == nil {
		w.Memo = map[string]any{}
	}
	w.Memo[id] = w.Replacements()
}
