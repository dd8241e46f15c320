// Package operator is an ordinary controller-runtime operator, which knows nothing of proa. Its
// tests run it on testcluster, and on envtest with proa's stand-ins.
package operator

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/conversion"
)

// Site is the stored version, v2.
type Site struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              SiteSpec   `json:"spec"`
	Status            SiteStatus `json:"status,omitzero"`
}

// SiteSpec is what a Site runs.
type SiteSpec struct {
	Replicas int32  `json:"replicas"`
	Image    string `json:"image,omitempty"`
}

// SiteStatus is how much of it is up.
type SiteStatus struct {
	Ready int32 `json:"ready"`
}

// SiteList is a list of Sites.
type SiteList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Site `json:"items"`
}

// OldSite is v1.
type OldSite struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Count             int32      `json:"count"`
	Image             string     `json:"image,omitempty"`
	Status            SiteStatus `json:"status,omitzero"`
}

// Scheme returns the built-in kinds and both versions.
func Scheme() *runtime.Scheme {
	s := runtime.NewScheme()
	if err := scheme.AddToScheme(s); err != nil {
		panic(err)
	}
	v1, v2 := schema.GroupVersion{Group: "example.com", Version: "v1"}, schema.GroupVersion{Group: "example.com", Version: "v2"}
	s.AddKnownTypeWithName(v1.WithKind("Site"), &OldSite{})
	s.AddKnownTypes(v2, &Site{}, &SiteList{})
	metav1.AddToGroupVersion(s, v1)
	metav1.AddToGroupVersion(s, v2)
	return s
}

// DeepCopyObject is part of [runtime.Object].
func (s *Site) DeepCopyObject() runtime.Object {
	return &Site{s.TypeMeta, *s.DeepCopy(), s.Spec, s.Status}
}

// DeepCopyObject is part of [runtime.Object].
func (s *OldSite) DeepCopyObject() runtime.Object {
	return &OldSite{s.TypeMeta, *s.DeepCopy(), s.Count, s.Image, s.Status}
}

// DeepCopyObject is part of [runtime.Object].
func (l *SiteList) DeepCopyObject() runtime.Object {
	items := slices.Clone(l.Items)
	for i := range items {
		items[i].ObjectMeta = *items[i].DeepCopy()
	}
	return &SiteList{l.TypeMeta, *l.DeepCopy(), items}
}

// Hub marks the version that others convert to.
func (*Site) Hub() {}

// ConvertTo is part of [conversion.Convertible].
func (s *OldSite) ConvertTo(hub conversion.Hub) error {
	site := hub.(*Site)
	site.ObjectMeta, site.Spec, site.Status = s.ObjectMeta, SiteSpec{s.Count, s.Image}, s.Status
	return nil
}

// ConvertFrom is part of [conversion.Convertible].
func (s *OldSite) ConvertFrom(hub conversion.Hub) error {
	site := hub.(*Site)
	s.ObjectMeta, s.Count, s.Image, s.Status = site.ObjectMeta, site.Spec.Replicas, site.Spec.Image, site.Status
	return nil
}
