package core

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/kinds/podspec"
)

// PodTemplate is a template of pods, stored by itself.
func PodTemplate() *kinds.Kind {
	template := func(t *corev1.PodTemplate) *corev1.PodTemplateSpec { return &t.Template }
	return kinds.Define(kinds.Names{
		GroupVersion: corev1.SchemeGroupVersion, Kind: "PodTemplate", Plural: "podtemplates", Namespaced: true,
	}, kinds.Rules[*corev1.PodTemplate]{
		Traits:     kinds.Traits{DeleteReturnsObject: true},
		Default:    func(t *corev1.PodTemplate) { podspec.DefaultTemplate(&t.Template) },
		Generation: func(t, old *corev1.PodTemplate) bool { return !check.Same(&t.Template, &old.Template) },
		Validate: check.Rule(func(root check.Field, t, _ *corev1.PodTemplate) {
			podspec.ValidateTemplate(root.Child("template"), &t.Template)
		}),
		Warn: check.Advice(func(root check.Field, t, old *corev1.PodTemplate) {
			if old == nil || t.Generation != old.Generation {
				podspec.Warn(root.Child("template"), &t.Template.ObjectMeta, &t.Template.Spec)
			}
		}),
		Columns: []kinds.Column[*corev1.PodTemplate]{
			kinds.NameColumn[*corev1.PodTemplate](), podspec.ContainersColumn(template), podspec.ImagesColumn(template),
			kinds.Text("Pod Labels", "The labels that the pods get.",
				func(t *corev1.PodTemplate) string { return labels.FormatLabels(t.Template.Labels) }),
		},
	})
}
