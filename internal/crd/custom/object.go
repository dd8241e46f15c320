// Package custom holds custom objects, and what a version's schema does to them: it prunes, gives
// defaults, validates and describes.
package custom

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "sigs.k8s.io/json"

	"github.com/proa-run/proa/internal/codec"
)

// Object is a custom object of any kind.
type Object struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	// Content holds all other top-level fields but the status, which the registry keeps apart.
	Content map[string]any
	Status  any
}

// Fields returns the content with the status. The map is new, and its values are shared.
func (o *Object) Fields() map[string]any {
	fields := make(map[string]any, len(o.Content)+4)
	if maps.Copy(fields, o.Content); o.Status != nil {
		fields["status"] = o.Status
	}
	return fields
}

// SetFields is the reverse of Fields. It takes the map over, and ignores its type and metadata.
func (o *Object) SetFields(fields map[string]any) {
	o.Content, o.Status = fields, fields["status"]
	for _, name := range [...]string{"apiVersion", "kind", "metadata", "status"} {
		delete(fields, name)
	}
}

// Visible returns Fields with what schemas and CEL can see of the rest.
func (o *Object) Visible() map[string]any {
	fields, metadata := o.Fields(), map[string]any{"name": o.Name}
	if o.GenerateName != "" {
		metadata["generateName"] = o.GenerateName
	}
	fields["apiVersion"], fields["kind"], fields["metadata"] = o.APIVersion, o.Kind, metadata
	return fields
}

// Whole returns the object as maps, of which the content's are shared.
func (o *Object) Whole() map[string]any {
	fields := o.Visible()
	// Metadata has no value that cannot be converted.
	fields["metadata"], _ = runtime.DefaultUnstructuredConverter.ToUnstructured(&o.ObjectMeta)
	return fields
}

// Copy returns a deep copy.
func (o *Object) Copy() *Object {
	return &Object{o.TypeMeta, *o.DeepCopy(), runtime.DeepCopyJSON(o.Content), runtime.DeepCopyJSONValue(o.Status)}
}

// DeepCopyObject is Copy.
func (o *Object) DeepCopyObject() runtime.Object { return o.Copy() }

// MarshalJSON writes the keys in order, as upstream does.
func (o *Object) MarshalJSON() ([]byte, error) {
	fields := o.Fields()
	fields["apiVersion"], fields["kind"], fields["metadata"] = o.APIVersion, o.Kind, &o.ObjectMeta
	return json.Marshal(fields)
}

// UnmarshalJSON knows no schema.
func (o *Object) UnmarshalJSON(text []byte) error {
	_, err := o.Decode(text)
	return err
}

// Decode returns the fields that are given twice, and the unknown ones in the metadata.
func (o *Object) Decode(text []byte) (oddities []error, err error) {
	var fields map[string]any
	if oddities, err = kjson.UnmarshalStrict(text, &fields, kjson.DisallowDuplicateFields); err != nil {
		return nil, err
	}
	if fields == nil {
		return nil, errors.New("it is null")
	}
	*o = Object{}
	for name, into := range map[string]*string{"apiVersion": &o.APIVersion, "kind": &o.Kind} {
		var isText bool
		if *into, isText = fields[name].(string); !isText && fields[name] != nil {
			return nil, fmt.Errorf("%s must be a string", name)
		}
	}
	if fields["metadata"] != nil {
		var head struct {
			Metadata metav1.ObjectMeta `json:"metadata"`
		}
		unknown, err := codec.DecodeJSON([]byte(`{"metadata":`+gjson.GetBytes(text, "metadata").Raw+"}"), &head)
		if err != nil {
			return nil, err
		}
		o.ObjectMeta, oddities = head.Metadata, append(oddities, unknown...)
	}
	o.SetFields(fields)
	return oddities, nil
}
