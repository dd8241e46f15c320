package kinds

import (
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// Custom is what one version of a CustomResourceDefinition states, where a built-in kind has a Go
// type. Such a kind has no protobuf form and takes no strategic merge patch. Its View accepts an
// object in any version of the definition.
type Custom struct {
	Singular, ListKind string
	// Served is false for a version that only the cluster's own parts may use.
	Served bool
	// Deprecation is a warning for every request.
	Deprecation string
	// Identity changes whenever the definition does.
	Identity string
	// ReplicaPaths locates the wanted replicas in each apiVersion. One without a scale has no path.
	ReplicaPaths map[string][]string

	// Decode fills an empty object from JSON, and returns the fields that are unknown or given twice.
	Decode func(text []byte, into Object) (oddities []error, err error)
	// Types gives server-side apply the structure of all versions.
	Types managedfields.TypeConverter
	// Schema returns a new OpenAPI definition, for v2 or for v3, that may refer to built-in ones.
	Schema func(v2 bool) (*spec.Schema, error)
}

// Singular returns the name that kubectl accepts beside the plural.
func (k *Kind) Singular() string {
	if k.Custom != nil {
		return k.Custom.Singular
	}
	return k.Names.Singular()
}

// ListKind returns the kind of a list of the kind's objects.
func (k *Kind) ListKind() string {
	if k.Custom != nil {
		return k.Custom.ListKind
	}
	return k.Kind + "List"
}

// Served reports whether the API offers the kind.
func (k *Kind) Served() bool { return k.Custom == nil || k.Custom.Served }

// Stores reports whether this is the kind, and the version, that its objects are stored as.
func (k *Kind) Stores() bool { return !k.Question && (k.View == nil || k.View.Of == k.Resource()) }
