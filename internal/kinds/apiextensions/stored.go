package apiextensions

import (
	"encoding/json"

	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Stored is a definition whose schemas are still text. They are most of it, and few are ever used,
// so the server starts without reading them. Its JSON is that of the whole definition.
type Stored struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec                              `json:"spec"`
	Status            v1.CustomResourceDefinitionStatus `json:"status"`
}

// Spec is a definition's spec.
type Spec struct {
	Group                 string                           `json:"group"`
	Names                 v1.CustomResourceDefinitionNames `json:"names"`
	Scope                 v1.ResourceScope                 `json:"scope"`
	Versions              []Version                        `json:"versions"`
	Conversion            *v1.CustomResourceConversion     `json:"conversion,omitempty"`
	PreserveUnknownFields bool                             `json:"preserveUnknownFields,omitempty"`
}

// Version is one version of a definition.
type Version struct {
	Name                     string                              `json:"name"`
	Served                   bool                                `json:"served"`
	Storage                  bool                                `json:"storage"`
	Deprecated               bool                                `json:"deprecated,omitempty"`
	DeprecationWarning       *string                             `json:"deprecationWarning,omitempty"`
	Schema                   json.RawMessage                     `json:"schema,omitempty"`
	Subresources             *v1.CustomResourceSubresources      `json:"subresources,omitempty"`
	AdditionalPrinterColumns []v1.CustomResourceColumnDefinition `json:"additionalPrinterColumns,omitempty"`
	SelectableFields         []v1.SelectableField                `json:"selectableFields,omitempty"`
}

// DeepCopyObject shares the spec, which nothing changes in this form.
func (s *Stored) DeepCopyObject() runtime.Object {
	return &Stored{s.TypeMeta, *s.DeepCopy(), s.Spec, *s.Status.DeepCopy()}
}

// StorageVersion returns the name of the version that objects are stored in.
func (s *Stored) StorageVersion() string {
	for _, version := range s.Spec.Versions {
		if version.Storage {
			return version.Name
		}
	}
	return ""
}
