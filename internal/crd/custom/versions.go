package custom

import (
	"fmt"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	openapiv2 "k8s.io/apiextensions-apiserver/pkg/controller/openapi/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/proa-run/proa/internal/kinds/apiextensions"
	"github.com/proa-run/proa/internal/kinds/schemas"
)

// Versions holds a definition's schemas, each read when first needed. It is also their
// [managedfields.TypeConverter].
type Versions struct {
	schemas map[string]func() (*Schema, error)
	types   func() (managedfields.TypeConverter, error)
}

// NewVersions returns those of a definition, whose objects are of the given kind.
func NewVersions(d *apiextensions.Stored, kind string) *Versions {
	v := &Versions{schemas: map[string]func() (*Schema, error){}}
	for _, version := range d.Spec.Versions {
		v.schemas[version.Name] = sync.OnceValues(func() (*Schema, error) { return ParseSchema(version.Schema) })
	}
	v.types = sync.OnceValues(func() (managedfields.TypeConverter, error) {
		metadata, err := schemas.Definitions(metav1.ObjectMeta{}.OpenAPIModelName())
		if err != nil {
			return nil, err
		}
		models := map[string]*spec.Schema{}
		for name, model := range metadata {
			models[name] = &model
		}
		for name := range v.schemas {
			s, err := v.Schema(name)
			if err != nil {
				return nil, err
			}
			models[name] = s.OpenAPI(false)
			models[name].AddExtension("x-kubernetes-group-version-kind", []any{map[string]any{"group": d.Spec.Group, "version": name, "kind": kind}})
		}
		return managedfields.NewTypeConverter(models, false)
	})
	return v
}

// VersionOf returns the last part of an apiVersion.
func VersionOf(apiVersion string) string { return apiVersion[strings.LastIndex(apiVersion, "/")+1:] }

// Schema returns that of a version, given by its name or as an apiVersion.
func (v *Versions) Schema(version string) (*Schema, error) {
	parse := v.schemas[VersionOf(version)]
	if parse == nil {
		return nil, fmt.Errorf("the definition has no version %q", VersionOf(version))
	}
	return parse()
}

// ObjectToTyped is part of [managedfields.TypeConverter].
func (v *Versions) ObjectToTyped(obj runtime.Object, options ...typed.ValidationOptions) (*typed.TypedValue, error) {
	types, err := v.types()
	if err != nil {
		return nil, err
	}
	if o, ok := obj.(*Object); ok {
		obj = &unstructured.Unstructured{Object: o.Whole()}
	}
	return types.ObjectToTyped(obj, options...)
}

// TypedToObject is part of [managedfields.TypeConverter].
func (v *Versions) TypedToObject(value *typed.TypedValue) (runtime.Object, error) {
	types, err := v.types()
	if err != nil {
		return nil, err
	}
	return types.TypedToObject(value)
}

// OpenAPI returns the schema as clients are shown it: with the type and the metadata of every object.
func (s *Schema) OpenAPI(v2 bool) *spec.Schema {
	structural := s.DeepCopy()
	if v2 {
		structural = openapiv2.ToStructuralOpenAPIV2(structural)
	} else {
		structural = structural.Unfold()
	}
	described := structural.ToKubeOpenAPI()
	addMetadata(described, structural, true, v2)
	return described
}

func addMetadata(described *spec.Schema, s *schema.Structural, isObject, v2 bool) {
	for name, inner := range s.Properties {
		property := described.Properties[name]
		addMetadata(&property, &inner, inner.XEmbeddedResource, v2)
		described.Properties[name] = property
	}
	if s.Items != nil && described.Items != nil {
		addMetadata(described.Items.Schema, s.Items, s.Items.XEmbeddedResource, v2)
	}
	if more := s.AdditionalProperties; more != nil && more.Structural != nil && described.AdditionalProperties != nil {
		addMetadata(described.AdditionalProperties.Schema, more.Structural, more.Structural.XEmbeddedResource, v2)
	}
	// To a client of v2, an object with any property has no others.
	if isObject && (!v2 || !s.XPreserveUnknownFields) {
		docs := metav1.TypeMeta{}.SwaggerDoc()
		described.SetProperty("apiVersion", *spec.StringProperty().WithDescription(docs["apiVersion"])).
			SetProperty("kind", *spec.StringProperty().WithDescription(docs["kind"])).
			SetProperty("metadata", *spec.RefSchema("#/definitions/" + metav1.ObjectMeta{}.OpenAPIModelName()))
	}
}
