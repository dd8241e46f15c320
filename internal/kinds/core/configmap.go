package core

import (
	"bytes"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
)

// ConfigMap holds configuration for pods to read.
func ConfigMap() *kinds.Kind {
	return kinds.Define(kinds.Names{
		GroupVersion: corev1.SchemeGroupVersion, Kind: "ConfigMap", Plural: "configmaps", ShortNames: []string{"cm"}, Namespaced: true,
	}, kinds.Rules[*corev1.ConfigMap]{
		Validate: check.Rule(validateConfigMap),
		Columns: cell.Named(cell.CountAsString("Data", "The number of keys.", func(c *corev1.ConfigMap) int {
			return len(c.Data) + len(c.BinaryData)
		})),
	})
}

func validateConfigMap(root check.Field, c, old *corev1.ConfigMap) {
	size := validateDataKeys(root.Child("data"), c.Data) + validateDataKeys(root.Child("binaryData"), c.BinaryData)
	if size > corev1.MaxSecretSize {
		root.Child("").TooLong(corev1.MaxSecretSize)
	}
	for key := range c.BinaryData {
		if _, both := c.Data[key]; both {
			root.Child("data").Key(key).Invalid(key, "the key is in binaryData too")
		}
	}
	if old != nil && ptr.Deref(old.Immutable, false) {
		validateSealed(root.Child("immutable"), ptr.Deref(c.Immutable, false))
		validateSealed(root.Child("data"), maps.Equal(c.Data, old.Data))
		validateSealed(root.Child("binaryData"), maps.EqualFunc(c.BinaryData, old.BinaryData, bytes.Equal))
	}
}

// validateDataKeys checks the keys of a ConfigMap or Secret, and returns the size of the values.
func validateDataKeys[V string | []byte](at check.Field, data map[string]V) (size int) {
	for key, value := range data {
		check.DataKey(at.Key(key), key)
		size += len(value)
	}
	return size
}

// validateSealed refuses a change to a ConfigMap or Secret that is marked immutable.
func validateSealed(at check.Field, unchanged bool) {
	if !unchanged {
		at.Forbidden("field is immutable, as the object is marked so; delete it and create it again")
	}
}
