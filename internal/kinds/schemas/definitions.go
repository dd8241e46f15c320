package schemas

import (
	"encoding/json"
	"fmt"
	"path"

	"k8s.io/kube-openapi/pkg/schemamutation"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// Definitions returns the named definitions, such as "io.k8s.api.core.v1.Pod", and all that they
// refer to. The caller owns the result; nothing is kept.
//
// References read "#/definitions/NAME". A type that OpenAPI v2 cannot express, such as a quantity,
// is in its v3 form, with its v2 form under the extension x-kubernetes-v2-schema.
func Definitions(names ...string) (spec.Definitions, error) {
	var encoded map[string]json.RawMessage
	if err := unpack("definitions", &encoded); err != nil {
		return nil, err
	}
	wanted := append([]string(nil), names...)
	follow := schemamutation.Walker{
		SchemaCallback: schemamutation.SchemaCallBackNoop,
		RefCallback: func(ref *spec.Ref) *spec.Ref {
			if target := ref.String(); target != "" {
				wanted = append(wanted, path.Base(target))
			}
			return ref
		},
	}
	found := spec.Definitions{}
	for i := 0; i < len(wanted); i++ {
		name := wanted[i]
		if _, done := found[name]; done {
			continue
		}
		if encoded[name] == nil {
			return nil, fmt.Errorf("%s has no OpenAPI definition", name)
		}
		var definition spec.Schema
		if err := json.Unmarshal(encoded[name], &definition); err != nil {
			return nil, fmt.Errorf("OpenAPI definition %s: %w", name, err)
		}
		found[name] = definition
		follow.WalkSchema(&definition)
	}
	return found, nil
}
